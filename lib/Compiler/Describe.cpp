#include "Compiler/Describe.h"

#include "Compiler/Workspace.h"
#include "Conversion/ToNVVM/Parameters.h"
#include "dialect/CallOps.h"
#include "dialect/Contains.h"
#include "dialect/IndexAnalysis.h"
#include "dialect/SharedOps.h"

namespace mlir::isaac {
namespace {

using ::isaac::Expr;
using ::isaac::Plan;

std::optional<Expr::Kind> getBinaryKind(Operation *op) {
  using enum Expr::Kind;
  using enum arith::CmpIPredicate;
  if (auto comparison = dyn_cast<arith::CmpIOp>(op)) {
    for (auto [predicate, kind] : {std::pair(eq, Equal),
                                   {ne, NotEqual},
                                   {slt, Less},
                                   {sle, LessEqual},
                                   {sgt, Greater},
                                   {sge, GreaterEqual}})
      if (comparison.getPredicate() == predicate)
        return kind;
    return std::nullopt;
  }
  return TypeSwitch<Operation *, std::optional<Expr::Kind>>(op)
      .Case([](arith::AddIOp) { return Add; })
      .Case([](arith::SubIOp) { return Sub; })
      .Case([](arith::MulIOp) { return Mul; })
      .Case([](FloorDivOp) { return FloorDiv; })
      .Case([](FloorModOp) { return Mod; })
      .Case([](arith::MinSIOp) { return Min; })
      .Case([](arith::MaxSIOp) { return Max; })
      .Case([](arith::AndIOp) { return BitAnd; })
      .Case([](arith::OrIOp) { return BitOr; })
      .Case([](arith::XOrIOp) { return BitXor; })
      .Case([](arith::ShLIOp) { return ShiftLeft; })
      .Case([](arith::ShRSIOp) { return ShiftRight; })
      .Default([](Operation *) { return std::nullopt; });
}

/// Each call evaluates what isn't a constant.
Expr scale(Expr expr, int64_t factor) {
  int64_t product = 0;
  if (expr.isConstant() && !llvm::MulOverflow(expr.value, factor, product))
    return Expr::constant(product);
  return std::move(expr) * Expr::constant(factor);
}

class Describer {
public:
  FailureOr<Plan> run(KernelOp kernel, std::vector<std::vector<Plan::Pointer>> *calls) {
    allocate(kernel);
    for (Operation &op : *kernel.getBody()) {
      if (auto require = dyn_cast<RequireOp>(op))
        plan.checks.push_back({toExpr(require.getCondition()), require.getMessage().str()});
      else if (auto call = dyn_cast<CallOp>(op))
        calls->push_back(getArguments(call));
      else if (auto grid = dyn_cast<GridOp>(op))
        addStep(grid);
      else if (isa<MapOp, LaunchOp>(op))
        return op.emitError("the schedule leaves this without tiles");
    }
    return finish(std::move(plan));
  }

  template <typename T>
  FailureOr<T> finish(T result) {
    if (unknown)
      return unknown->emitOpError("can't be evaluated by the host");
    return result;
  }

  Expr toExpr(Value value) {
    if (std::optional<int64_t> constant = matchInteger(value))
      return Expr::constant(*constant);
    Operation *op = value.getDefiningOp();
    if (auto symbol = dyn_cast<SymbolOp>(op))
      return Expr::symbol(symbol.getNumber());
    auto operand = [&](unsigned number) { return toExpr(op->getOperand(number)); };
    if (isa<arith::SelectOp>(op))
      return Expr::select(operand(0), operand(1), operand(2));
    if (isa<arith::ExtUIOp>(op) && op->getOperand(0).getType().isInteger(1))
      return operand(0);
    std::optional<Expr::Kind> kind = getBinaryKind(op);
    if (!kind) {
      unknown = op;
      return {};
    }
    Expr result = Expr::binary(*kind, operand(0), operand(1));
    // The dialect's division by zero gives 0.
    if (isa<FloorDivOp, FloorModOp>(op) && !matchInteger(op->getOperand(1)))
      return Expr::select(operand(1), std::move(result), Expr::constant(0));
    return result;
  }

private:
  /// A piece lives from the first grid or call that names it to the last.
  void allocate(KernelOp kernel) {
    llvm::MapVector<Value, ::isaac::WorkspacePiece> pieces;
    for (auto [step, op] : llvm::enumerate(*kernel.getBody())) {
      SmallVector<Operation *> used;
      if (auto grid = dyn_cast<GridOp>(op))
        used = getLaunchParameters(grid);
      else if (isa<CallOp>(op))
        used = llvm::map_to_vector(op.getOperands(), [](Value v) { return v.getDefiningOp(); });
      for (Operation *memory : used) {
        if (auto map = dyn_cast<TensorMapOp>(memory))
          memory = map.getBuffer().getDefiningOp<BufferOp>().getMemory().getDefiningOp();
        if (auto workspace = dyn_cast<WorkspaceOp>(memory))
          pieces.insert({workspace, {toExpr(workspace.getBytes()), step}}).first->second.lastStep =
              step;
      }
    }
    ::isaac::WorkspaceLayout layout(llvm::to_vector(pieces.values()));
    for (auto [memory, offset] : llvm::zip(pieces.keys(), layout.offsets))
      offsets[memory] = std::move(offset);
    plan.workspaceBytes = std::move(layout.bytes);
  }

  std::vector<Plan::Pointer> getArguments(CallOp call) {
    std::vector<Plan::Pointer> arguments;
    for (auto [argument, offset] : llvm::zip(call.getArguments(), call.getOffsets())) {
      auto scalar = argument.getDefiningOp<ScalarOp>();
      arguments.push_back(scalar ? Plan::Pointer{scalar.getParameter()}
                                 : toPointer(argument, offset));
    }
    return arguments;
  }

  Plan::Pointer toPointer(Value memory, int64_t offset = 0) {
    if (auto argument = memory.getDefiningOp<ArgumentOp>())
      return {argument.getParameter(), Expr::constant(offset)};
    return {std::nullopt, ::isaac::addOffsets(offsets[memory], Expr::constant(offset))};
  }

  Plan::TensorMap toTensorMap(TensorMapOp op) {
    auto buffer = op.getBuffer().getDefiningOp<BufferOp>();
    unsigned bytes = buffer.getType().getElementType().getIntOrFloatBitWidth() / 8;
    Plan::TensorMap map{toPointer(buffer.getMemory(), int64_t(buffer.getOffset() * bytes)), bytes};
    for (int64_t dim : op.getDims()) {
      if (!map.dims.empty())
        map.byteStrides.push_back(scale(toExpr(buffer.getStrides()[dim]), bytes));
      map.dims.push_back(toExpr(buffer.getExtents()[dim]));
    }
    map.box.assign(op.getBox().begin(), op.getBox().end());
    map.elementStrides.assign(op.getSteps().begin(), op.getSteps().end());
    // TMA sees an element of 16 bytes as two.
    if (bytes == 16) {
      map.elementBytes = 8;
      map.dims.front() = scale(map.dims.front(), 2);
      map.box.front() *= 2;
    }
    map.swizzleBytes = op.getSwizzle();
    map.roundsToTf32 = op.getTf32();
    return map;
  }

  void addStep(GridOp grid) {
    Plan::Step &step = plan.steps.emplace_back();
    step.entry = grid.getEntry();
    step.grid = toExpr(grid.getExtents()[0]) * Expr::constant(grid.getClusterSize());
    step.threads = grid.getThreadCount();
    step.clusterSize = grid.getClusterSize();
    step.sharedBytes = grid.getSharedBytes();
    step.dependentLaunch = containsOp<AwaitLaunchOp>(grid);
    for (Operation *parameter : getLaunchParameters(grid))
      step.parameters.push_back(
          TypeSwitch<Operation *, Plan::Parameter>(parameter)
              .Case([](ScalarOp scalar) { return Plan::ScalarValue{scalar.getParameter()}; })
              .Case([&](SymbolOp symbol) { return toExpr(symbol); })
              .Case([](DirectionOp) { return Plan::Direction(); })
              .Case([&](TensorMapOp map) { return toTensorMap(map); })
              .Default([&](Operation *memory) { return toPointer(memory->getResult(0)); }));
  }

  Plan plan;
  DenseMap<Value, Expr> offsets;
  Operation *unknown = nullptr;
};

} // namespace

FailureOr<Plan> describe(KernelOp kernel, std::vector<std::vector<Plan::Pointer>> *calls) {
  return Describer().run(kernel, calls);
}

FailureOr<Expr> describeInteger(Value value) {
  Describer describer;
  return describer.finish(describer.toExpr(value));
}

} // namespace mlir::isaac
