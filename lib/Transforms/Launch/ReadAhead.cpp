#include "Transforms/Launch/ReadAhead.h"

#include "Transforms/Analysis/Scalars.h"
#include "dialect/SharedOps.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/PatternMatch.h"
#include "llvm/ADT/SetVector.h"

namespace mlir::isaac {

/// More would take the registers of the sums.
constexpr size_t maxRegisters = 4, maxCopierRegisters = 24;

static Value copyToStep(OpBuilder &builder, scf::ForOp loop, Value value, IRMapping &mapping) {
  if (!mapping.contains(value) && !loop.isDefinedOutsideOfLoop(value)) {
    for (Value operand : value.getDefiningOp()->getOperands())
      copyToStep(builder, loop, operand, mapping);
    builder.clone(*value.getDefiningOp(), mapping);
  }
  return mapping.lookupOrDefault(value);
}

static void readAhead(scf::ForOp loop, ArrayRef<Value> values) {
  TileBuilder builder(loop);
  auto copyAll = [&](Value step) {
    IRMapping mapping;
    mapping.map(loop.getInductionVar(), step);
    return llvm::map_to_vector(
        values, [&](Value value) { return copyToStep(builder, loop, value, mapping); });
  };
  // Even a block that has no step of its own then reads for one that exists.
  Value last = builder.max(builder.add(loop.getUpperBound(), -1), builder.index(0));
  SmallVector<Value> first = copyAll(builder.min(loop.getLowerBound(), last));
  builder.setInsertionPointToStart(loop.getBody());
  SmallVector<Value> next = copyAll(builder.min(builder.add(loop.getInductionVar(), 1), last));
  IRRewriter rewriter(loop);
  (void)loop.replaceWithAdditionalYields(
      rewriter, first, /*replaceInitOperandUsesInLoop=*/false,
      [&](OpBuilder &, Location, ArrayRef<BlockArgument> carried) {
        for (auto [value, early] : llvm::zip(values, carried))
          Value(value).replaceAllUsesWith(early);
        return next;
      });
}

static size_t countRegisters(Value value) {
  return getLayout(value) ? getLayout(value).getRegisters(getShape(value)).size() : 1;
}

/// The reads in `loop` that `values` are computed from, and that take few enough registers.
static SmallVector<Value> findReads(scf::ForOp loop, ValueRange values, size_t most) {
  SmallVector<Value> reads;
  llvm::SmallSetVector<Value, 16> slice(values.begin(), values.end());
  for (size_t next = 0; next < slice.size(); ++next) {
    Operation *op = slice[next].getDefiningOp();
    if (!op || op->getParentOp() != loop)
      continue;
    if (auto read = dyn_cast<ReadOp>(op); !read)
      slice.insert_range(op->getOperands());
    else if (countRegisters(read) <= most)
      reads.push_back(read);
  }
  return reads;
}

/// The whole `scale` if it can be carried, and else its reads. The assembler moves a carried read
/// to its register at once, and so waits for it, but leaves arithmetic on it to the end of the
/// step.
static SmallVector<Value> findScales(scf::ForOp loop, Value scale) {
  SmallVector<Value> reads = findReads(loop, scale, maxRegisters);
  return !reads.empty() && countRegisters(scale) <= maxRegisters ? SmallVector{scale} : reads;
}

void readScalesAhead(GridOp grid) {
  IndexAnalysis analysis;
  SmallVector<std::pair<scf::ForOp, SmallVector<Value>>> loops;
  grid.walk([&](AccumulateOp sum) {
    auto loop = dyn_cast<scf::ForOp>(sum->getParentOp());
    auto term = sum.getTerms().front().getDefiningOp<arith::MulFOp>();
    if (loop && term && isa_and_nonnull<GemmOp, GemmWaitOp>(term.getLhs().getDefiningOp()) &&
        llvm::hasSingleElement(loop.getOps<AccumulateOp>()) &&
        Relayout::isRecomputable(term.getRhs()) && matchInteger(loop.getStep()) == 1 &&
        analysis.getRange(loop.getUpperBound()).min > 0)
      loops.emplace_back(loop, findScales(loop, stripBroadcasts(term.getRhs())));
  });
  for (auto &[loop, scales] : loops)
    if (!scales.empty())
      readAhead(loop, scales);
}

int64_t readSubscriptsAhead(WarpsOp producers) {
  llvm::MapVector<scf::ForOp, SmallVector<Value>> subscripts;
  producers.walk([&](PutOp put) {
    auto loop = dyn_cast<scf::ForOp>(put->getParentOp());
    if (auto read = put.getValue().getDefiningOp<ReadOp>();
        read && put.getAsync() && loop && matchInteger(loop.getStep()) == 1)
      llvm::append_range(subscripts[loop], read.getSubscripts());
  });
  size_t held = 0;
  for (auto &[loop, values] : subscripts) {
    IndexAnalysis analysis;
    SmallVector<Value> reads = findReads(loop, values, maxCopierRegisters);
    size_t registers = llvm::sum_of(llvm::map_range(reads, countRegisters));
    auto mayBeEmpty = [&](Value read) {
      return llvm::any_of(getArrayExtents(read.getDefiningOp<ReadOp>().getArray()),
                          [&](Value extent) { return analysis.getRange(extent).min < 1; });
    };
    if (reads.empty() || registers > maxCopierRegisters || llvm::any_of(reads, mayBeEmpty))
      continue;
    readAhead(loop, reads);
    held = std::max(held, registers);
  }
  return int64_t(held);
}

} // namespace mlir::isaac
