// After fusion, the launch of a distinct scatter still runs over the elements of its tensor. It
// becomes one for the elements that no point names, if those change, and one over the points.

#include "Transforms/Analysis/Access.h"
#include "Transforms/Analysis/Dependences.h"
#include "Transforms/Analysis/Maps.h"
#include "Transforms/Builders/Cleanup.h"
#include "Transforms/Indexed/Primitives.h"
#include "Transforms/Indexed/Rewrites.h"

namespace mlir::isaac {
namespace {

LaunchOp startLaunch(FoldingBuilder &builder, LaunchOp like, const Twine &entry,
                     ValueRange extents) {
  builder.setInsertionPoint(like);
  auto launch = LaunchOp::create(builder, entry.str(), extents);
  launch->setDiscardableAttrs(like->getDiscardableAttrDictionary());
  builder.setInsertionPointToEnd(&launch.getBlock());
  return launch;
}

/// Copies the writes of `launch` that change anything, after all that they read.
void cloneWrites(FoldingBuilder &builder, Cloner &cloner, LaunchOp launch, Value mask) {
  for (WriteOp write : launch.getOps<WriteOp>())
    cloner.clone(write.getOperands());
  for (WriteOp write : launch.getOps<WriteOp>()) {
    Value value = cloner.clone(write.getValue());
    Values subscripts = cloner.clone(write.getSubscripts());
    auto old = value.getDefiningOp<ReadOp>();
    if (!old || old.getArray() != write.getArray() || old.getMask() ||
        !llvm::equal(old.getSubscripts(), subscripts))
      WriteOp::create(builder, value, write.getArray(), subscripts,
                      builder.conjoin(mask, cloner.clone(write.getMask())));
  }
}

LaunchOp writeOthers(FoldingBuilder &builder, LaunchOp launch, ScatterOp scatter) {
  LaunchOp others = startLaunch(builder, launch, launch.getEntry() + "_rest", launch.getExtents());
  Cloner cloner(builder, launch.getIndices(), others.getIndices());
  for (Value result : scatter.getResults())
    cloner.mapping.map(result, builder.zero(result.getType()));
  cloneWrites(builder, cloner, launch, /*mask=*/{});
  return others;
}

LaunchOp writeNamed(FoldingBuilder &builder, LaunchOp launch, ScatterOp scatter) {
  Values varying = llvm::filter_to_vector(ValueRange(scatter.getIndices()), [](Value index) {
    return matchInteger(getIndexExtent(index)) != 1;
  });
  LaunchOp points = startLaunch(builder, launch, launch.getEntry(), getExtents(varying));
  Cloner ofPoint(builder, scatter.getIndices(),
                 Values(scatter.getIndices().size(), builder.index(0)));
  ofPoint.mapping.map(varying, points.getIndices());
  if (scatter.getLimit() && !varying.empty() && varying.front() == scatter.getIndices().front())
    LimitOp::create(builder, points.getIndices().front(), ofPoint.clone(scatter.getLimit()),
                    scatter.getUsual());
  Cloner cloner(builder, scatter.getValues(), ofPoint.clone(scatter.getPointValues()));
  cloner.mapping.map(scatter.getNamed(), orTrue(builder, {}));
  for (auto [place, subscript] : llvm::zip(scatter.getPlace(), scatter.getSubscripts()))
    if (isa<BlockArgument>(place))
      cloner.mapping.map(place, ofPoint.clone(subscript));
  cloner.mask = builder.conjoin(ofPoint.clone(scatter.getMask()), {});
  cloneWrites(builder, cloner, launch, cloner.mask);
  return points;
}

Value getMemory(Operation *op) {
  std::optional<Access> access = Access::of(op);
  return access ? access->buffer.getMemory() : nullptr;
}

bool isSame(Value lhs, Value rhs) {
  return lhs == rhs || (matchInteger(lhs) && matchInteger(lhs) == matchInteger(rhs));
}

/// The reads and writes of `memory`.
SmallVector<Operation *> getAccesses(Value memory) {
  SmallVector<Operation *> accesses;
  for (Operation *view : memory.getUsers())
    llvm::copy_if(view->getUsers(), std::back_inserter(accesses), llvm::IsaPred<ReadOp, WriteOp>);
  return accesses;
}

/// Makes `points` the epilogue of a launch whose results it alone reads, at its own indices.
class Appender {
public:
  explicit Appender(LaunchOp points) : points(points) {}

  bool findProducer();
  void append();

private:
  bool takeAll(LaunchOp candidate);
  /// Whether what `points` touches is the same at the producer's place.
  bool canMove();

  LaunchOp points, producer;
  IRMapping mapping;
};

bool Appender::takeAll(LaunchOp candidate) {
  mapping.clear();
  for (Operation &op : candidate.getBlock()) {
    auto write = dyn_cast<WriteOp>(op);
    if (isa<EachOp, LimitOp>(op))
      return false;
    if (!write)
      continue;
    SmallVector<Operation *> others = getAccesses(getMemory(write));
    llvm::erase(others, write);
    auto read = others.size() == 1 ? dyn_cast<ReadOp>(others.front()) : ReadOp();
    if (!read || read->getParentOp() != points || read.getMask() || write.getMask() ||
        read.getArray() != write.getArray() || !getMemory(write).getDefiningOp<WorkspaceOp>())
      return false;
    for (auto [from, to] : llvm::zip(read.getSubscripts(), write.getSubscripts())) {
      if (isSame(from, to))
        continue;
      if (!getIndexExtent(from) || !getIndexExtent(to) ||
          !isSame(getIndexExtent(from), getIndexExtent(to)) ||
          (mapping.contains(from) && mapping.lookup(from) != to))
        return false;
      mapping.map(from, to);
    }
    mapping.map(read.getResult(), write.getValue());
  }
  return candidate.getIndices().size() == points.getIndices().size() &&
         llvm::all_of(points.getIndices(), [&](Value index) { return mapping.contains(index); });
}

bool Appender::canMove() {
  return llvm::all_of(points.getBlock(), [&](Operation &op) {
    if (!getMemory(&op) || (isa<ReadOp>(op) && mapping.contains(op.getResult(0))))
      return true;
    return llvm::none_of(getAccesses(getMemory(&op)), [&](Operation *other) {
      auto launch = other->getParentOfType<LaunchOp>();
      return launch && !launch->isBeforeInBlock(producer) && launch->isBeforeInBlock(points) &&
             (isa<WriteOp>(op) || isa<WriteOp>(other));
    });
  });
}

bool Appender::findProducer() {
  for (ReadOp read : points.getOps<ReadOp>())
    for (Operation *access : getAccesses(getMemory(read))) {
      producer = dyn_cast<LaunchOp>(access->getParentOp());
      if (isa<WriteOp>(access) && producer && producer->isBeforeInBlock(points) &&
          takeAll(producer) && canMove())
        return true;
    }
  return false;
}

void Appender::append() {
  for (WriteOp write : llvm::to_vector(producer.getOps<WriteOp>()))
    write.erase();
  // The host's values that the points use come before them.
  auto hoist = [&](auto &self, Operation *op) -> void {
    for (Value input : getInputs(op))
      if (Operation *source = input.getDefiningOp(); source && producer->isBeforeInBlock(source)) {
        self(self, source);
        source->moveBefore(producer);
      }
  };
  hoist(hoist, points);
  OpBuilder builder = OpBuilder::atBlockEnd(&producer.getBlock());
  for (Operation &op : points.getBlock())
    if (op.getNumResults() == 0 || !mapping.contains(op.getResult(0)))
      builder.clone(op, mapping);
  points.erase();
}

} // namespace

LogicalResult writePoints(KernelOp kernel) {
  for (LaunchOp launch : llvm::to_vector(kernel.getOps<LaunchOp>())) {
    auto scatter = dyn_cast_or_null<ScatterOp>(getPrimitive(launch).getOperation());
    if (!scatter || (!scatter.getDistinct() && isTally(scatter)))
      continue;
    if (!scatter.getDistinct() || !llvm::hasSingleElement(launch.getOps<IndexScope>()) ||
        !scatter.getOps<IndexScope>().empty())
      return scatter.emitError("the scatter has no algorithm yet: run isaac-index first");
    FoldingBuilder builder(launch);
    LaunchOp others = scatter.getSparse() ? LaunchOp() : writeOthers(builder, launch, scatter);
    LaunchOp points = writeNamed(builder, launch, scatter);
    launch.erase();
    eraseDeadOps(points);
    if (others && others.getOps<WriteOp>().empty())
      others.erase();
    if (Appender appender(points); appender.findProducer())
      appender.append();
  }
  return success();
}

} // namespace mlir::isaac
