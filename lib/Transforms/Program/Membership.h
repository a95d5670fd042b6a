// How a map or a group may be part of another's launch. Whether that pays is not asked here.

#ifndef ISAAC_TRANSFORMS_PROGRAM_MEMBERSHIP_H
#define ISAAC_TRANSFORMS_PROGRAM_MEMBERSHIP_H

#include "Transforms/Program/Groups.h"
#include "dialect/IndexAnalysis.h"

namespace mlir::isaac {

/// Whether a launch can run both loops, one after the other.
bool canShareLayout(const LoopKind &lhs, const LoopKind &rhs);
/// Whether they can become one loop, if neither needs the other.
bool canShareLoop(const LoopKind &lhs, const LoopKind &rhs);
/// Whether a launch with such a loop can give `map` the indices that it lacks.
bool canWriteRow(MapOp map, const LoopKind &loop);

/// `map` as a member of `producer`, if all its reads of that take elements that are then at hand.
std::optional<Group::Member> alignReader(IndexAnalysis &analysis, MapOp map, const Group &producer);

/// The axis of `home` for each axis of `other`, if they are the same to a map that reads both. That
/// map is a member of the first, and could be one of the second.
std::optional<SmallVector<int64_t>> alignProducers(const Group &home, const Group::Member &atHome,
                                                   const Group &other,
                                                   const Group::Member &atOther);

/// The axis of `host` for each axis of the independent `guest`, if a member has its shape.
std::optional<SmallVector<int64_t>> alignSibling(const Group &host, const LoopKind &hostLoop,
                                                 const Group &guest, const LoopKind &guestLoop);

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_PROGRAM_MEMBERSHIP_H
