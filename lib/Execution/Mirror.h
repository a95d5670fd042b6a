#ifndef ISAAC_EXECUTION_MIRROR_H
#define ISAAC_EXECUTION_MIRROR_H

#include "Execution/Binding.h"

#include <functional>

namespace isaac {

/// Where copies of a call's tensors go in one block of memory. Each copy has its original's strides
/// and alignment, and tensors that are the very same view stay so: the same code runs on them.
class Mirror {
public:
  /// Lays out the tensors that `includes` picks by their index.
  Mirror(const Binding &binding, const std::function<bool(unsigned)> &includes);

  /// The size of the block, which must be aligned to 256 bytes.
  size_t bytes() const { return total; }

  /// The call's addresses, with those of the mirrored tensors pointing into `block`.
  Binding::Addresses addressesIn(void *block) const;

  /// One tensor's footprint, in the original and in the block.
  struct Piece {
    unsigned parameter;
    std::byte *original;
    size_t offset;
    size_t bytes;
    bool isRead;
    bool isWritten;
  };
  std::span<const Piece> pieces() const { return parts; }

private:
  const Binding &binding;
  std::vector<Piece> parts;
  size_t total = 0;
};

} // namespace isaac

#endif // ISAAC_EXECUTION_MIRROR_H
