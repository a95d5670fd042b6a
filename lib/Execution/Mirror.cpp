#include "Execution/Mirror.h"

using namespace isaac;

constexpr size_t blockAlignment = 256;

Mirror::Mirror(const Binding &binding, const std::function<bool(unsigned)> &includes)
    : binding(binding) {
  for (unsigned i = 0; i < binding.size(); ++i) {
    // An input that is written over goes with the tensor that overwrites it.
    if (!binding.hasElements(i) || binding.slots[i].overwrittenBy != Binding::none || !includes(i))
      continue;
    const Binding::Slot &slot = binding.slots[i];
    const Signature::Parameter &parameter = binding.signature.parameters[i];
    uintptr_t begin = reinterpret_cast<uintptr_t>(binding.addresses[i]) + slot.footprint.begin;
    size_t offset = total + (begin % blockAlignment);
    parts.push_back({i, reinterpret_cast<std::byte *>(begin), offset, slot.footprint.bytes(),
                     binding.isRead(i), parameter.isWritten()});
    total =
        (offset + slot.footprint.bytes() + blockAlignment - 1) / blockAlignment * blockAlignment;
  }
}

Binding::Addresses Mirror::addressesIn(void *block) const {
  Binding::Addresses addresses = binding.addresses;
  for (const Piece &piece : parts) {
    const Binding::Slot &slot = binding.slots[piece.parameter];
    for (unsigned i = piece.parameter; i != Binding::none; i = binding.slots[i].nextSameView)
      addresses[i] = static_cast<std::byte *>(block) + piece.offset - slot.footprint.begin;
  }
  return addresses;
}
