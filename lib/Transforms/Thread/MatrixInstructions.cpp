// A product of tiles as matrix instructions.

#include "Transforms/Analysis/MatrixInstruction.h"
#include "Transforms/Analysis/Scalars.h"
#include "Transforms/Analysis/Signedness.h"
#include "Transforms/Thread/Unroller.h"

namespace mlir::isaac {
namespace {

/// Names a thread's registers in the order of the PTX ISA's fragments.
struct Fragments {
  explicit Fragments(GemmOp gemm)
      : rows(gemm.getRowGroup()), columns(gemm.getColumnGroup()), depth(gemm.getDepthGroup()),
        packing(getPacking(gemm.getOperandElementType())), halfDepth(getHalfDepth(gemm)) {}

  SmallVector<Position> getOperand(ArrayRef<Position> sides, int64_t step) const {
    SmallVector<Position> registers;
    for (int64_t half : {int64_t(0), halfDepth})
      for (const Position &side : sides)
        for (int64_t element = 0; element < packing; ++element)
          registers.push_back(side + depth.getPosition(step + half + element));
    return registers;
  }

  SmallVector<Position> getAccumulator(int64_t row, int64_t column, int64_t width) const {
    SmallVector<Position> registers;
    for (int64_t eight = column; eight < column + width; eight += 8)
      for (int64_t down : {0, 8})
        for (int64_t across : {0, 1})
          registers.push_back(rows.getPosition(row + down) + columns.getPosition(eight + across));
    return registers;
  }

  AxisGroup rows, columns, depth;
  int64_t packing, halfDepth;
};

/// The operand of the thread's warpgroup that starts at `corner`.
Value buildDescriptor(Unroller &unroller, GemmOp gemm, Value operand, const SharedOperand &fields,
                      const Position &corner) {
  FoldingBuilder &builder = unroller.builder;
  auto shared = cast<SharedType>(operand.getType());
  Value leader = builder.mul(builder.floorDiv(unroller.thread, 128), 128);
  SmallVector<LinearForm> origin = unroller.getOrigin(getLayout(gemm), getShape(operand), leader);
  LinearForm offset =
      LinearForm().add(getSharedOffset(builder, shared, origin, corner), shared.getElementBytes());
  int64_t constant = std::exchange(offset.constant, 0);
  return builder.make<DescriptorOp>(unroller.get(operand), builder.materialize(offset), constant,
                                    fields.leading, fields.stride);
}

/// Whether nothing depends on the rows of `reg`, in any thread.
bool isUnused(GemmOp gemm, const Position &reg) {
  return gemm.getUsed() && llvm::any_of(gemm.getRows(), [&](int64_t axis) {
           return reg[axis] >= (*gemm.getUsed())[axis];
         });
}

} // namespace

void prepareBatch(Unroller &unroller, Operation *start) {
  for (Operation *op = start; op && !isa<GemmWaitOp>(op); op = op->getNextNode())
    if (auto gemm = dyn_cast<GemmOp>(op); gemm && getLayout(gemm.getLhs()) && gemm.getSlices() == 1)
      for (const Position &reg : unroller.getRegisters(gemm.getLhs()))
        if (!isUnused(gemm, reg))
          unroller.get(gemm.getLhs(), reg);
  for (auto gemm = dyn_cast<GemmOp>(start); gemm; gemm = dyn_cast<GemmOp>(gemm->getNextNode()))
    if (!gemm.getAccumulator().getDefiningOp<GemmOp>())
      unroller.getAll(gemm.getAccumulator());
}

LogicalResult unrollGemm(Unroller &unroller, GemmOp gemm) {
  FailureOr<std::pair<int64_t, int64_t>> warps = getWarps(gemm);
  FailureOr<WgmmaShape> shape = WgmmaShape{8};
  if (failed(warps) || (gemm.getAsync() && failed(shape = getWgmmaShape(gemm))))
    return failure();
  if (!gemm.getAsync() && (!getLayout(gemm.getLhs()) || !getLayout(gemm.getRhs())))
    return gemm.emitError("mma.sync needs its operands in registers");
  if (gemm.getAsync())
    prepareBatch(unroller, gemm);

  Fragments fragments(gemm);
  // With few rows, half of a thread's registers are unused. Zeros spare it the work of filling
  // them.
  auto gather = [&](Value tile, ArrayRef<Position> registers) {
    return llvm::map_to_vector(registers, [&](const Position &reg) {
      return tile == gemm.getLhs() && isUnused(gemm, reg)
                 ? unroller.builder.zero(gemm.getOperandElementType())
                 : unroller.get(tile, reg);
    });
  };
  Type type = gemm.getOperandElementType();
  int64_t depth = fragments.depth.getSize(), stride = getInstructionDepth(type),
          slice = stride * llvm::divideCeilSigned(depth / stride, int64_t(gemm.getSlices()));
  auto rows = llvm::map_range(
      llvm::seq(llvm::divideCeilSigned(fragments.rows.getSize(), 16 * warps->first)),
      [&](int64_t number) { return 16 * warps->first * number; });
  auto gatherLhs = [&](int64_t row, int64_t step) {
    return gather(gemm.getLhs(), fragments.getOperand({fragments.rows.getPosition(row),
                                                       fragments.rows.getPosition(row + 8)},
                                                      step));
  };
  auto startSlice = [&](int64_t first) {
    // The same slice of the step before may still be reading these registers.
    if (auto wait = dyn_cast<GemmWaitOp>(gemm->getNextNode()); first && wait && wait.getPending())
      GemmWaitOp::create(unroller.builder, TypeRange(), ValueRange(), /*pending=*/1);
    for (int64_t step = first; step < std::min(first + slice, depth); step += stride)
      for (int64_t row : rows)
        gatherLhs(row, step);
  };
  for (int64_t step = 0; step < depth; step += stride) {
    if (gemm.getSlices() > 1 && !shape->lhs && step % slice == 0)
      startSlice(step);
    for (int64_t row : rows)
      for (int64_t column = 0; column < fragments.columns.getSize() / warps->second;
           column += shape->width) {
        Position top = fragments.rows.getPosition(row),
                 left = fragments.columns.getPosition(column);
        Position front = fragments.depth.getPosition(step);
        SmallVector<Value> lhs, rhs, sums;
        if (shape->lhs)
          lhs = {buildDescriptor(unroller, gemm, gemm.getLhs(), *shape->lhs, top + front)};
        else
          lhs = gatherLhs(row, step);
        if (gemm.getAsync())
          rhs = {buildDescriptor(unroller, gemm, gemm.getRhs(), shape->rhs, left + front)};
        else
          rhs = gather(gemm.getRhs(), fragments.getOperand(left, step));

        SmallVector<Position> registers = fragments.getAccumulator(row, column, shape->width);
        if (step > 0 || !isZero(gemm.getAccumulator()))
          sums = gather(step > 0 ? gemm.getResult() : gemm.getAccumulator(), registers);
        auto mma = MmaOp::create(
            unroller.builder, SmallVector<Type>(registers.size(), gemm.getType().getElementType()),
            lhs, rhs, sums, type, gemm.getAsync(), gemm.getNegate(),
            shape->lhs && shape->lhs->isTransposed, shape->rhs.isTransposed);
        Signedness::of(gemm).giveTo(mma);
        for (auto [reg, sum] : llvm::zip(registers, mma.getResults()))
          unroller.set(gemm, reg, sum);
      }
  }
  if (!gemm.getAsync() && isZero(gemm.getAccumulator()))
    for (const Position &reg : unroller.getRegisters(gemm))
      if (isUnused(gemm, reg))
        unroller.set(gemm, reg, unroller.builder.zero(gemm.getType().getElementType()));
  return success();
}

} // namespace mlir::isaac
