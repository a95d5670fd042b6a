// Moves the launch that finds a softmax's maximum into that of the product that it weighs.

#include "Transforms/Analysis/Access.h"
#include "Transforms/Analysis/Cloner.h"
#include "Transforms/Analysis/RunningMaximum.h"
#include "Transforms/Program/Scopes.h"

namespace mlir::isaac {
namespace {

/// The writes of `source` by their buffers, if only `target` reads those.
std::optional<DenseMap<Value, WriteOp>> getPrivateWrites(LaunchOp source, LaunchOp target) {
  DenseMap<Value, WriteOp> writes;
  WalkResult walk = source.walk([&](WriteOp write) {
    auto isPrivate = [&](Operation *user) {
      return user == write || (isa<ReadOp>(user) && target->isAncestor(user));
    };
    writes[write.getArray()] = write;
    return WalkResult(success(write->getParentOp() == source && !write.getMask() &&
                              Access::of(write)->buffer.getMemory().getDefiningOp<WorkspaceOp>() &&
                              llvm::all_of(write.getArray().getUsers(), isPrivate)));
  });
  return walk.wasInterrupted() ? std::nullopt : std::optional(writes);
}

/// Replaces the reads of what `writes` store by the code that computes it. They must all be of one
/// element, which the launch's own indices pick.
LogicalResult recompute(const DenseMap<Value, WriteOp> &writes, LaunchOp launch) {
  FoldingBuilder builder(&launch.getBlock().front());
  Cloner cloner(builder);
  SmallVector<ReadOp> reads;
  launch.walk([&](ReadOp read) {
    if (writes.contains(read.getArray()))
      reads.push_back(read);
  });
  for (ReadOp read : reads) {
    WriteOp write = writes.at(read.getArray());
    if (read.getMask() || !llvm::equal(read.getSubscripts(), reads.front().getSubscripts()) ||
        !llvm::equal(write.getSubscripts(),
                     WriteOp(writes.at(reads.front().getArray())).getSubscripts()))
      return failure();
    for (auto [from, to] : llvm::zip(write.getSubscripts(), read.getSubscripts())) {
      if (from != to && (!llvm::is_contained(launch.getIndices(), to) ||
                         getIndexExtent(from) != getIndexExtent(to)))
        return failure();
      cloner.mapping.map(from, to);
    }
    Value value = cloner.clone(write.getValue());
    if (value.getType() != read.getType())
      return failure();
    read.replaceAllUsesWith(value);
  }
  return success();
}

} // namespace

LogicalResult joinStatistics(LaunchOp source, LaunchOp target) {
  if (!hasProduct(source) || !hasProduct(target))
    return failure();
  std::optional<DenseMap<Value, WriteOp>> writes = getPrivateWrites(source, target);
  if (!writes)
    return failure();
  auto joined = cast<LaunchOp>(OpBuilder(target).clone(*target));
  bool isRecomputed = succeeded(recompute(*writes, joined));
  eraseDeadOps(joined);
  auto reduces = joined.getOps<ReduceOp>();
  if (!isRecomputed || reduces.empty() || !RunningMaximum::find(*reduces.begin())) {
    joined.erase();
    return failure();
  }
  source.erase();
  target.erase();
  return success();
}

} // namespace mlir::isaac
