#include "Simulator/Instructions/Decoder.h"
#include "Simulator/Machine/Memory.h"

#include <algorithm>
#include <cstring>

namespace isaac::sim {
namespace {

constexpr unsigned maxAccessBytes = 16;

void decodeMove(Decoder &decoder) {
  Type type = decoder.takeType();
  if (!decoder.isList(0) && !decoder.isList(1)) {
    decoder.emitLanewise<1>(std::identity()).isRegisterMove = true;
    return;
  }
  bool packs = decoder.isList(1);
  std::vector<Slot> parts = packs ? decoder.sources(1) : decoder.results(0);
  Slot whole = packs ? decoder.result(0) : decoder.source(1);
  if (parts.size() > type.bytes())
    decoder.refuse();
  Type part{Type::Bits, static_cast<uint8_t>(type.bits / parts.size())};
  decoder.emit([=](Warp &warp, LaneMask lanes) {
    Lanes value = packs ? Lanes{} : warp[whole];
    for (unsigned i = 0; i < parts.size(); ++i) {
      Lanes &piece = warp[parts[i]];
      unsigned shift = i * part.bits;
      if (packs)
        assignLanes(value, lanes, [&](unsigned lane) {
          return value[lane] | (piece[lane] & part.mask()) << shift;
        });
      else
        assignLanes(piece, lanes, [&](unsigned lane) { return value[lane] >> shift; });
    }
    if (packs)
      assignLanes(warp[whole], lanes, [&](unsigned lane) { return value[lane]; });
  });
}

/// ld and st.
struct Transfer {
  template <typename Element, bool isStore>
  void run(Warp &warp, LaneMask lanes) const {
    const uint32_t bytes = sizeof(Element) * values.size();
    while (lanes) {
      // Neighbouring threads that load the same address are checked as one.
      unsigned first = firstLane(lanes);
      uint64_t at = address.of(warp, first);
      Space target = space == Space::Generic ? spaceOfGeneric(at) : space;
      LaneMask group = laneBit(first);
      if (!isStore && target != Space::Local)
        for (EachLane rest{lanes & ~group}; rest.rest && address.of(warp, *rest) == at; ++rest)
          group |= laneBit(*rest);
      lanes &= ~group;

      std::array<Element, maxAccessBytes / sizeof(Element)> elements;
      if constexpr (isStore)
        for (size_t i = 0; i < values.size(); ++i)
          elements[i] = warp[values[i]][first];
      std::byte *data = nullptr;
      if (target == Space::Shared || target == Space::Cluster) {
        SharedLocation location = locateShared(warp.origin(group), target, at, bytes, bytes);
        data = location.data();
        Access access = warp.access(group, isStore);
        access.changesNothing = isStore && !std::memcmp(data, elements.data(), bytes);
        location.touch(access, bytes);
      } else {
        data = locatePrivateOrGlobal(warp, group, target, at, bytes, isStore);
        checkAlignment(warp.origin(group), at, bytes);
        if (isStore && target == Space::Global)
          checkGlobalStore(warp.origin(group), data,
                           std::as_bytes(std::span(elements)).first(bytes));
      }

      for (size_t i = 0; i < values.size(); ++i, data += sizeof(Element)) {
        if constexpr (isStore) {
          std::memcpy(data, &elements[i], sizeof(Element));
        } else {
          std::memcpy(&elements[i], data, sizeof(Element));
          for (unsigned lane : EachLane{group})
            warp[values[i]][lane] = extend(elements[i]);
        }
      }
    }
  }

  template <bool isStore>
  Instruction::Action forElementsOf(unsigned bytes) const {
    auto method = std::array{&Transfer::run<uint8_t, isStore>, &Transfer::run<uint16_t, isStore>,
                             &Transfer::run<uint32_t, isStore>,
                             &Transfer::run<uint64_t, isStore>}[std::countr_zero(bytes)];
    return std::bind_front(method, *this);
  }

  Space space;
  Address address;
  std::vector<Slot> values;
  Extender extend;
};

void takeCacheHints(Decoder &decoder, size_t policyOperand) {
  if (decoder.takeOneOf({"weak", "volatile", "relaxed"}) == 2)
    decoder.expectOneOf({"cta", "cluster", "gpu", "sys"});
  decoder.take("nc");
  decoder.takeOneOf({"ca", "cg", "cs", "lu", "cv", "wb", "wt"});
  if (decoder.take("L2::cache_hint"))
    decoder.source(policyOperand);
  while (decoder.takePrefixed("L1::") || decoder.takePrefixed("L2::")) {
  }
}

void decodeTransfer(Decoder &decoder) {
  bool isStore = decoder.is("st");
  Space space = decoder.takeSpace();
  takeCacheHints(decoder, 2);
  std::optional<unsigned> vector = decoder.takeOneOf({"v2", "v4"});
  unsigned count = vector ? 2 << *vector : 1;
  Type type = decoder.takeType();
  type = {type.kind, static_cast<uint8_t>(type.bytes() * 8)};
  if (count * type.bytes() > maxAccessBytes)
    decoder.refuse();
  Address address = decoder.address(isStore ? 0 : 1);
  // The parameters of a call live in local memory, and a generic access may name a variable.
  if (address.space > Space::Register && (space == Space::Parameter || space == Space::Generic))
    space = address.space;
  Transfer transfer{space, address, isStore ? decoder.sources(1, count) : decoder.results(0, count),
                    Extender(type)};
  decoder.emit(isStore ? transfer.forElementsOf<true>(type.bytes())
                       : transfer.forElementsOf<false>(type.bytes()));
}

/// atom and red, which are simulated only as relaxed additions of integers.
void decodeAtomic(Decoder &decoder) {
  bool gives = decoder.is("atom");
  decoder.take("relaxed");
  decoder.takeScope();
  Space space = decoder.takeSpace();
  decoder.expect("add");
  Type type = decoder.takeType();
  if (type.isFloat() || type.bits < 32 || (space != Space::Global && space != Space::Shared))
    decoder.refuse();
  decoder.emit([=, bytes = type.bytes(), to = gives ? decoder.result(0) : Slot(),
                address = decoder.address(gives),
                from = decoder.source(gives + 1)](Warp &warp, LaneMask lanes) {
    // Lanes go in no promised order.
    std::vector<unsigned> order;
    for (unsigned lane : EachLane{lanes})
      order.push_back(lane);
    if (gives)
      std::ranges::shuffle(order, warp.cluster.random);
    for (unsigned lane : order) {
      Origin origin = warp.origin(laneBit(lane));
      uint64_t at = address.of(warp, lane), old = 0;
      std::byte *data = nullptr;
      if (space == Space::Shared) {
        SharedLocation location = locateShared(origin, space, at, bytes, bytes);
        Access access = warp.access(origin.lanes, /*isWrite=*/true);
        access.isAtomic = true;
        location.touch(access, bytes);
        data = location.data();
      } else {
        data = locateGlobal(origin, at, bytes, /*isWrite=*/true);
        checkAlignment(origin, at, bytes);
      }
      std::memcpy(&old, data, bytes);
      uint64_t sum = old + warp[from][lane];
      std::memcpy(data, &sum, bytes);
      if (gives)
        warp[to][lane] = old;
    }
  });
}

void decodeConvertAddress(Decoder &decoder) {
  bool fromGeneric = decoder.take("to");
  Space space = decoder.takeSpace();
  decoder.expect("u64");
  uint64_t mask = space == Space::Global ? UINT64_MAX : UINT32_MAX;
  decoder.emitLanewise<1>([mask, window = fromGeneric ? 0 : toGeneric(space, 0)](uint64_t a) {
    return window | (a & mask);
  });
}

void decodeMapAddress(Decoder &decoder) {
  decoder.needCapability(90);
  uint64_t window = decoder.takeSpace() == Space::Generic ? toGeneric(Space::Cluster, 0) : 0;
  decoder.takeType();
  decoder.emitLanewise<2>(
      [=](uint64_t a, uint64_t rank) { return window | clusterAddress(rank, a); });
}

/// Hints, which change nothing that a thread can see.
void decodePrefetch(Decoder &decoder) {
  decoder.takeSpace();
  decoder.takeOneOf({"tensormap", "L1", "L2", "L2::evict_last", "L2::evict_normal"});
  decoder.address(0);
  decoder.emitNothing();
}

void decodeCreatePolicy(Decoder &decoder) {
  decoder.expect("fractional");
  while (decoder.takePrefixed("L2::")) {
  }
  decoder.takeType();
  decoder.result(0);
  if (decoder.operandCount() > 1)
    decoder.source(1);
  decoder.emitNothing();
}

} // namespace

bool decodeDataMovement(Decoder &decoder) {
  if (decoder.is("mov"))
    decodeMove(decoder);
  else if (decoder.is("st") && decoder.take("async"))
    decodeAsyncStore(decoder);
  else if (decoder.is("ld") || decoder.is("st"))
    decodeTransfer(decoder);
  else if (decoder.is("atom") || decoder.is("red"))
    decodeAtomic(decoder);
  else if (decoder.is("cvta"))
    decodeConvertAddress(decoder);
  else if (decoder.is("mapa"))
    decodeMapAddress(decoder);
  else if (decoder.is("prefetch"))
    decodePrefetch(decoder);
  else if (decoder.is("createpolicy"))
    decodeCreatePolicy(decoder);
  else
    return false;
  return true;
}

} // namespace isaac::sim
