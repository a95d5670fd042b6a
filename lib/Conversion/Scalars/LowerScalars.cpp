#include "Conversion/Passes.h"
#include "Conversion/Scalars/Approximations.h"
#include "Conversion/Scalars/Expansions.h"
#include "Conversion/Scalars/MathCalls.h"
#include "Conversion/Scalars/SmallFloats.h"
#include "Target/ModuleGpu.h"
#include "dialect/IndexedOps.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

#include <numbers>

namespace mlir::isaac {
#define GEN_PASS_DEF_LOWERSCALARS
#include "Conversion/Passes.h.inc"

namespace {

constexpr StringLiteral libdevicePrefix = "__nv_";

/// The GPU converts 8-bit floats only in pairs; these use the low one.
Value convertFloat8(ScalarBuilder &b, Operation *op) {
  if (!isa<BuiltinOp, arith::ExtFOp, arith::TruncFOp>(op))
    return {};
  Value x = op->getOperand(0);
  Type type = op->getResult(0).getType();
  if (x.getType().isF32() && isFloat8(type)) {
    Value pair = b.intrinsic("llvm.nvvm.ff.to." + nameOfPair(type) + ".rn", b.getI16Type(),
                             {b.real(x, 0), x});
    return b.make<arith::BitcastOp>(type, b.resize(pair, b.getI8Type()));
  }
  if (!isFloat8(x.getType()))
    return {};
  Value pair = b.intrinsic(getFloat8PairWidening(x.getType()), VectorType::get(2, b.getF16Type()),
                           b.resize(b.bitsOf(x), b.getI16Type()));
  Value half = b.make<LLVM::ExtractElementOp>(pair, b.make<arith::ConstantIntOp>(0, 32));
  return b.resize(type.isBF16() ? b.resize(half, b.getF32Type()) : half, type);
}

/// Older GPUs have only `cvt.rna`, which breaks ties otherwise and turns some NaNs into infinity.
Value convertTf32(ScalarBuilder &b, Operation *op) {
  auto builtin = dyn_cast<BuiltinOp>(op);
  if (!builtin || builtin.getFunction() != Builtin::Tf32)
    return {};
  Value bits = b.intrinsic("llvm.nvvm.f2tf32.rn", b.getI32Type(), builtin.getOperand());
  return b.make<arith::BitcastOp>(b.getF32Type(), bits);
}

/// A small integer added to the bits of 1.5 * 2^23 is that float plus the integer. The two
/// additions run eight times as fast as the conversion instruction.
Value convertSmallInteger(ScalarBuilder &b, Operation *op, IndexAnalysis &analysis) {
  if (!isa<arith::SIToFPOp, arith::UIToFPOp>(op) || op->getResult(0).getType().isF64() ||
      isFloat8(op->getResult(0).getType()))
    return {};
  Value x = op->getOperand(0);
  constexpr int64_t limit = 1 << 16;
  if (x.getType().isInteger(1) ||
      !analysis.getRange(x).isWithin(isa<arith::UIToFPOp>(op) ? 0 : -limit, limit))
    return {};
  Type word = b.getI32Type();
  if (x.getType() != word)
    x = x.getType().isInteger(64) ? b.make<arith::TruncIOp>(word, x)
                                  : b.make<arith::ExtSIOp>(word, x);
  Value bits = b.make<arith::AddIOp>(x, b.make<arith::ConstantIntOp>(0x4b400000, 32));
  Value shifted = b.make<arith::BitcastOp>(b.getF32Type(), bits);
  return b.resize(b.make<arith::SubFOp>(shifted, b.real(shifted, 0x1.8p23)),
                  op->getResult(0).getType());
}

/// From `f32` to 32 bits, the instruction itself saturates and turns NaN into 0.
Value convertToWord(ScalarBuilder &b, Operation *op) {
  auto builtin = dyn_cast<BuiltinOp>(op);
  if (!builtin || builtin.getFunction() != Builtin::ToSigned || !builtin.getType().isInteger(32) ||
      !builtin.getOperand().getType().isF32())
    return {};
  return b.intrinsic("llvm.nvvm.f2i.rz", b.getI32Type(), builtin.getOperand());
}

/// The upper `bf16` of a word is widened by one mask, where the assembler would take two steps.
Value widenUpperHalf(ScalarBuilder &b, Operation *op) {
  if (!isa<arith::ExtFOp>(op) || !op->getResult(0).getType().isF32())
    return {};
  auto half = op->getOperand(0).getDefiningOp<LLVM::ExtractElementOp>();
  if (!half || half.getVector().getType() != VectorType::get(2, b.getBF16Type()) ||
      matchInteger(half.getPosition()) != 1)
    return {};
  Value word = b.make<LLVM::BitcastOp>(b.getI32Type(), half.getVector());
  return b.make<arith::BitcastOp>(b.getF32Type(), b.mask(word, -0x10000));
}

/// A pair with zero in its lower half is the upper one as an `f32`. That conversion also runs four
/// times as fast as the one of a single number.
Value roundAndWiden(ScalarBuilder &b, Operation *op) {
  auto rounding =
      isa<arith::ExtFOp>(op) ? op->getOperand(0).getDefiningOp<arith::TruncFOp>() : nullptr;
  if (!rounding || !rounding.getType().isBF16() || !rounding.getIn().getType().isF32() ||
      !op->getResult(0).getType().isF32())
    return {};
  Value x = rounding.getIn();
  Value pair =
      b.intrinsic("llvm.nvvm.ff2bf16x2.rn", VectorType::get(2, b.getBF16Type()), {x, b.real(x, 0)});
  return b.make<LLVM::BitcastOp>(b.getF32Type(), pair);
}

bool isLogistic(Operation *op) {
  auto builtin = dyn_cast<BuiltinOp>(op);
  return builtin && builtin.getType().isF32() &&
         (builtin.getFunction() == Builtin::Sigmoid || builtin.getFunction() == Builtin::Silu);
}

/// The logistic function divides by a number from 1 to 2, whose reciprocal is one instruction and
/// within 1 ulp. A division would branch, which keeps a thread's elements from overlapping.
Value lowerLogistic(ScalarBuilder &b, Operation *op) {
  // An approximation saves nothing where the exact value is at hand.
  auto isExact = [](Operation *user) {
    return isLogistic(user) && !cast<BuiltinOp>(user).getApproximate();
  };
  if (!isLogistic(op) || llvm::none_of(op->getOperand(0).getUsers(), isExact))
    return {};
  auto builtin = cast<BuiltinOp>(op);
  Value x = builtin.getOperand(), one = b.real(x, 1);
  Value small = b.intrinsic("llvm.nvvm.ex2.approx", x.getType(),
                            b.mul(b.make<math::AbsFOp>(x), b.real(x, -std::numbers::log2e)));
  Value logistic = b.intrinsic("llvm.nvvm.rcp.approx.ftz.f", x.getType(), b.add(one, small));
  logistic = b.select(b.less(x, b.real(x, 0)), b.mul(small, logistic), logistic);
  return builtin.getFunction() == Builtin::Silu ? b.mul(b.finiteBelow(x), logistic) : logistic;
}

/// `ex2.approx` and `rsqrt.approx` are within 2 ulp and keep subnormals. Rounding the product
/// x log2(e) adds up to 1.3 |x| ulp to `exp`.
Value lowerMath(ScalarBuilder &b, Operation *op) {
  if (!isa<math::ExpOp, math::Exp2Op, math::RsqrtOp>(op))
    return lowerMathOp(b, op, libdevicePrefix);
  Value x = op->getOperand(0);
  if (x.getType().isF64())
    return buildLibraryCall(b, libdevicePrefix, op->getName().stripDialect(), x);
  if (!x.getType().isF32())
    return {};
  if (isa<math::RsqrtOp>(op))
    return b.intrinsic("llvm.nvvm.rsqrt.approx.f", x.getType(), x);
  if (isa<math::ExpOp>(op))
    x = b.mul(x, b.real(x, std::numbers::log2e));
  return b.intrinsic("llvm.nvvm.ex2.approx", x.getType(), x);
}

Value lowerTrap(ScalarBuilder &b, Operation *op) {
  auto trap = dyn_cast<TrapOp>(op);
  if (!trap)
    return {};
  LLVM::InlineAsmOp::create(b, TypeRange(), trap.getFailed(), "@$0 trap;", "b",
                            /*has_side_effects=*/true, /*is_align_stack=*/false,
                            LLVM::TailCallKind::None, /*asm_dialect=*/nullptr,
                            /*operand_attrs=*/nullptr);
  return trap.getFailed();
}

void expandForGpu(ModuleOp module, const ::isaac::Gpu &gpu) {
  IndexAnalysis analysis;
  replaceScalarOps(module, [&](ScalarBuilder &b, Operation *op) {
    if (Value value = lowerLogistic(b, op))
      return value;
    if (Value value = approximate(b, op))
      return value;
    if (Value value = roundAndWiden(b, op))
      return value;
    if (Value value = lowerTrap(b, op))
      return value;
    if (Value value = widenUpperHalf(b, op))
      return value;
    if (Value value = convertToWord(b, op))
      return value;
    if (Value value = convertSmallInteger(b, op, analysis))
      return value;
    if (Value value = gpu.capability >= 90 ? convertTf32(b, op) : Value())
      return value;
    if (Value value = gpu.hasFp8() ? convertFloat8(b, op) : Value())
      return value;
    return expandScalarOp(b, op, analysis);
  });
}

struct LowerScalars : impl::LowerScalarsBase<LowerScalars> {
  void runOnOperation() override {
    FailureOr<::isaac::Gpu> gpu = ::isaac::getGpu(getOperation());
    if (failed(gpu))
      return signalPassFailure();
    expandForGpu(getOperation(), *gpu);
    replaceScalarOps(getOperation(), lowerMath);
    if (failed(verifyScalarsLowered(getOperation())))
      signalPassFailure();
  }
};

} // namespace
} // namespace mlir::isaac
