#include "Transforms/Analysis/Dependences.h"
#include "Transforms/Builders/Cleanup.h"
#include "Transforms/Passes.h"
#include "dialect/IndexAnalysis.h"
#include "dialect/TileOps.h"

namespace mlir::isaac {
#define GEN_PASS_DEF_NARROWINDICES
#include "Transforms/Passes.h.inc"

namespace {

class Narrower {
public:
  explicit Narrower(GridOp grid) : grid(grid), builder(grid) {}

  void run() {
    // All is decided first, since the analysis can't follow the changes.
    SmallVector<Change> changes;
    grid.walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (Change change = plan(op); change.narrows || change.isUnsigned)
        changes.push_back(change);
    });
    for (const Change &change : changes)
      apply(change);
    eraseDeadOps(grid);
  }

private:
  struct Change {
    Operation *op;
    bool narrows = false;
    /// For a division: whether it needs no correction for signs or for zero.
    bool isUnsigned = false;
    bool isNatural = false;
  };

  bool fits(Value value) {
    return !value.getType().isInteger(64) ||
           analysis.getRange(value).isWithin(INT32_MIN + 1, INT32_MAX);
  }

  Change plan(Operation *op) {
    Change change{op};
    if (auto loop = dyn_cast<scf::ForOp>(op)) {
      constexpr int64_t limit = INT32_MAX / 2;
      change.isNatural = change.narrows =
          loop.getInductionVar().getType().isInteger(64) &&
          llvm::all_of(op->getOperands().take_front(3),
                       [&](Value bound) { return analysis.getRange(bound).isWithin(0, limit); });
      return change;
    }
    // The low bits of a sum or a product depend only on those of its operands.
    bool wraps = isa<arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::AndIOp, arith::OrIOp,
                     arith::XOrIOp, arith::SelectOp>(op);
    bool divides = isa<FloorDivOp, FloorModOp>(op);
    bool shifts = isa<arith::ShRSIOp>(op) && analysis.getRange(op->getOperand(1)).isWithin(0, 31);
    if (!(wraps || divides || shifts || isa<arith::CmpIOp, arith::MinSIOp, arith::MaxSIOp>(op)) ||
        !op->getOperands().back().getType().isInteger())
      return change;
    change.narrows =
        op->getOperands().back().getType().isInteger(64) && fits(op->getResult(0)) &&
        (wraps || llvm::all_of(op->getOperands(), [&](Value value) { return fits(value); }));
    change.isUnsigned = divides && analysis.getRange(op->getOperand(0)).min >= 0 &&
                        analysis.getRange(op->getOperand(1)).min > 0;
    change.isNatural = analysis.getRange(op->getResult(0)).min >= 0;
    return change;
  }

  Value narrow(Value value) {
    if (!value.getType().isInteger(64))
      return value;
    Operation *cast = value.getDefiningOp();
    if (isa_and_nonnull<arith::ExtSIOp, arith::ExtUIOp>(cast) &&
        cast->getOperand(0).getType().isInteger(32))
      return cast->getOperand(0);
    return builder.createOrFold<arith::TruncIOp>(value.getLoc(), builder.getI32Type(), value);
  }

  /// Makes `value` an i32, and gives its users an i64 copy of it.
  void retype(Value value, bool isNatural) {
    Type wide = value.getType();
    value.setType(builder.getI32Type());
    builder.setInsertionPointAfterValue(value);
    Operation *cast =
        isNatural ? arith::ExtUIOp::create(builder, value.getLoc(), wide, value).getOperation()
                  : arith::ExtSIOp::create(builder, value.getLoc(), wide, value);
    value.replaceAllUsesExcept(cast->getResult(0), cast);
  }

  void apply(const Change &change) {
    Operation *op = change.op;
    builder.setInsertionPoint(op);
    if (change.isUnsigned)
      op = isa<FloorDivOp>(op)
               ? builder.replaceOpWithNewOp<arith::DivUIOp>(op, op->getOperands()).getOperation()
               : builder.replaceOpWithNewOp<arith::RemUIOp>(op, op->getOperands());
    if (!change.narrows)
      return;
    builder.setInsertionPoint(op);
    auto loop = dyn_cast<scf::ForOp>(op);
    for (OpOperand &operand : op->getOpOperands().take_front(3))
      operand.set(narrow(operand.get()));
    if (!isa<arith::CmpIOp>(op))
      retype(loop ? loop.getInductionVar() : op->getResult(0), change.isNatural);
  }

  GridOp grid;
  IRRewriter builder;
  IndexAnalysis analysis;
};

struct NarrowIndicesPass : impl::NarrowIndicesBase<NarrowIndicesPass> {
  void runOnOperation() override {
    getOperation().walk([](GridOp grid) { Narrower(grid).run(); });
  }
};

} // namespace
} // namespace mlir::isaac
