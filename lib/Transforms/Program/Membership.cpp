#include "Transforms/Program/Membership.h"

#include "Transforms/Analysis/Contraction.h"
#include "Transforms/Analysis/Maps.h"

namespace mlir::isaac {

bool canShareLayout(const LoopKind &lhs, const LoopKind &rhs) {
  return lhs.extents.empty() || rhs.extents.empty() || (lhs.isPlain() && rhs.isPlain());
}

bool canShareLoop(const LoopKind &lhs, const LoopKind &rhs) {
  return !lhs.isNested && !rhs.isNested && lhs.operandType == rhs.operandType &&
         lhs.extents == rhs.extents;
}

bool canWriteRow(MapOp map, const LoopKind &loop) {
  return !getReduction(map) && loop.isPlain() && !loop.extents.empty();
}

/// `map` as a member of the group of `source`, if `read` takes the element that is then at hand.
static std::optional<Group::Member> alignRead(IndexAnalysis &analysis, MapOp map, ReadOp read,
                                              const Group::Member &source) {
  SmallVector<Value> indices = getVarying(map.getIndices()), subscripts, extents;
  SourceSet used = getUsedDimensions(read.getArray());
  for (auto [dimension, subscript, extent] :
       llvm::enumerate(read.getSubscripts(), MapOp(source.map).getExtents()))
    if (matchInteger(extent) != 1)
      subscripts.push_back(used >> dimension & 1 ? subscript : Value()), extents.push_back(extent);
  if (llvm::is_contained(source.axes, Group::inner) || source.map->hasAttr(storedAttrName))
    return std::nullopt;

  Group::Member member{map, SmallVector<int64_t>(indices.size(), Group::inner)};
  auto findPlace = [&](Value index) {
    return size_t(llvm::find(indices, index) - indices.begin());
  };
  for (size_t dimension = 0; dimension < subscripts.size(); ++dimension) {
    if (!subscripts[dimension])
      continue;
    size_t place = findPlace(subscripts[dimension]);
    if (getIndexExtent(subscripts[dimension]) != extents[dimension]) {
      // It may be an index's quotient, with the remainder next.
      int64_t quotient = source.axes[dimension++];
      if (read.getMask() || !source.interleavings.empty() || dimension == subscripts.size() ||
          !subscripts[dimension] || !matchInteger(extents[dimension]))
        return std::nullopt;
      LinearForm whole =
          analysis.getForm(subscripts[dimension])
              .add(analysis.getForm(subscripts[dimension - 1]), *matchInteger(extents[dimension]));
      analysis.recombine(whole);
      if (whole.terms.size() != 1 || whole.terms.front().second != 1)
        return std::nullopt;
      place = findPlace(whole.terms.front().first);
      member.interleavings.push_back({place, quotient, whole.constant});
    }
    if (place == indices.size() || member.axes[place] != Group::inner)
      return std::nullopt;
    member.axes[place] = source.axes[dimension];
    for (auto [own, quotient, shift] : source.interleavings)
      if (own == dimension)
        member.interleavings.push_back({place, quotient, shift});
  }
  if (!member.interleavings.empty() && llvm::is_contained(member.axes, Group::inner))
    return std::nullopt;
  return member;
}

std::optional<Group::Member> alignReader(IndexAnalysis &analysis, MapOp map,
                                         const Group &producer) {
  std::optional<Group::Member> agreed;
  // A read of a result that lacks some indices says nothing of those.
  SmallVector<Group::Member> partial;
  WalkResult walk = map.walk([&](ReadOp read) {
    const auto *source = llvm::find_if(producer.members, [&](const Group::Member &candidate) {
      return candidate.map == read.getArray().getDefiningOp();
    });
    if (source == producer.members.end())
      return WalkResult::advance();
    std::optional<Group::Member> member = alignRead(analysis, map, read, *source);
    if (member && ~getUsedDimensions(read.getArray())) {
      partial.push_back(*member);
      return WalkResult::advance();
    }
    if (!member || (agreed && (member->axes != agreed->axes ||
                               member->interleavings != agreed->interleavings)))
      return WalkResult::interrupt();
    agreed = member;
    return WalkResult::advance();
  });
  if (!agreed && !partial.empty() && !llvm::is_contained(partial.front().axes, Group::inner))
    agreed = partial.front();
  auto agrees = [&](const Group::Member &member) {
    return member.interleavings.empty() && agreed->interleavings.empty() &&
           llvm::all_of_zip(member.axes, agreed->axes, [](int64_t own, int64_t axis) {
             return own == axis || own == Group::inner;
           });
  };
  return !walk.wasInterrupted() && agreed && llvm::all_of(partial, agrees) ? agreed : std::nullopt;
}

std::optional<SmallVector<int64_t>> alignProducers(const Group &home, const Group::Member &atHome,
                                                   const Group &other,
                                                   const Group::Member &atOther) {
  if (!atOther.interleavings.empty() || home.extents.size() != other.extents.size() ||
      atOther.axes.size() - llvm::count(atOther.axes, Group::inner) != other.extents.size())
    return std::nullopt;
  SmallVector<int64_t> axes(other.extents.size());
  for (auto [theirs, ours] : llvm::zip_equal(atOther.axes, atHome.axes)) {
    if ((theirs == Group::inner) != (ours == Group::inner))
      return std::nullopt;
    if (theirs != Group::inner)
      axes[theirs] = ours;
  }
  // Another member might read it at other indices.
  for (const Group::Member &member : home.members)
    for (const Group::Member &source : other.members)
      if (member.map != atHome.map && llvm::any_of(source.map->getUsers(), [&](Operation *user) {
            return member.map->isAncestor(user);
          }))
        return std::nullopt;
  return axes;
}

std::optional<SmallVector<int64_t>> alignSibling(const Group &host, const LoopKind &hostLoop,
                                                 const Group &guest, const LoopKind &guestLoop) {
  // Interleaved indices are made of the launch's own, and not of a row's.
  bool canBeRow = guestLoop.extents.empty() && llvm::all_of(guest.members, [](const auto &member) {
                    return member.interleavings.empty();
                  });
  bool canBeLevel = guestLoop.extents.empty() || guestLoop.extents == hostLoop.extents;
  for (Group::Member member : host.members)
    if (member.interleavings.empty() &&
        llvm::map_to_vector(getVarying(member.map.getIndices()), getIndexExtent) == guest.extents &&
        (llvm::is_contained(member.axes, Group::inner) ? canBeRow : canBeLevel))
      return member.axes;
  return std::nullopt;
}

} // namespace mlir::isaac
