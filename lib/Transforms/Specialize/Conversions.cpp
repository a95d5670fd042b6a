// Casts, and the widening and narrowing between memory and arithmetic.
#include "Transforms/Specialize/Numbers.h"
#include "mlir/IR/Matchers.h"

namespace mlir::isaac {

using enum ElementType;

Type getStoredType(MLIRContext *context, ElementType type) {
  switch (getRealType(type)) {
  case F8E4M3:
    return Float8E4M3FNType::get(context);
  case F8E5M2:
    return Float8E5M2Type::get(context);
  case F16:
    return Float16Type::get(context);
  case BF16:
    return BFloat16Type::get(context);
  case F32:
    return Float32Type::get(context);
  case F64:
    return Float64Type::get(context);
  default:
    return IntegerType::get(context, 8 * bytesOf(type));
  }
}

Type getPartType(MLIRContext *context, ElementType type) {
  return type == Bool ? IntegerType::get(context, 1) : getStoredType(context, type);
}

Value buildLiteral(KernelBuilder &builder, const Scalar &literal, Type type) {
  const auto *integer = std::get_if<int64_t>(&literal);
  Value exact =
      integer ? builder.index(*integer)
              : builder.constant(Builder(type.getContext()).getF64FloatAttr(toDouble(literal)));
  if (const auto *truth = std::get_if<bool>(&literal))
    exact = builder.truth(*truth);
  return buildConversion(builder, exact, type);
}

static Value buildIsNonzero(KernelBuilder &builder, Value value) {
  if (value.getType().isInteger(1))
    return value;
  if (value.getType().isInteger())
    return builder.compare(arith::CmpIPredicate::ne, value, builder.number(value, 0));
  return builder.make<arith::CmpFOp>(arith::CmpFPredicate::UNE, value, builder.number(value, 0));
}

Value buildConversion(KernelBuilder &builder, Value value, Type type, bool fromUnsigned) {
  Type from = value.getType();
  if (from == type)
    return value;
  bool widens = from.getIntOrFloatBitWidth() < type.getIntOrFloatBitWidth();
  if (isa<FloatType>(from)) {
    // Upstream folds a narrowing only where it is exact.
    if (FloatAttr constant; matchPattern(value, m_Constant(&constant))) {
      APFloat number = constant.getValue();
      bool isInexact = false;
      number.convert(cast<FloatType>(type).getFloatSemantics(), APFloat::rmNearestTiesToEven,
                     &isInexact);
      return builder.constant(FloatAttr::get(type, number));
    }
    return widens ? builder.make<arith::ExtFOp>(type, value)
                  : builder.make<arith::TruncFOp>(type, value);
  }
  if (from.isInteger(1) || (fromUnsigned && (widens || isa<FloatType>(type))))
    return isa<FloatType>(type) ? builder.make<arith::UIToFPOp>(type, value)
                                : builder.make<arith::ExtUIOp>(type, value);
  if (isa<FloatType>(type))
    return builder.make<arith::SIToFPOp>(type, value);
  return widens ? builder.make<arith::ExtSIOp>(type, value)
                : builder.make<arith::TruncIOp>(type, value);
}

static Value buildStoredPart(KernelBuilder &builder, Value value, ElementType from,
                             ElementType type) {
  MLIRContext *context = builder.getContext();
  Type stored = getStoredType(context, type);
  bool isFromFloat = isa<FloatType>(value.getType());
  if (isInteger(type) && isFromFloat)
    return builder.make<BuiltinOp>(
        stored, isUnsigned(type) ? Builtin::ToUnsigned : Builtin::ToSigned, value);
  if (isInteger(type) || bytesOf(type) >= 4)
    return buildConversion(builder, value, stored, isUnsigned(from));

  if (!isFromFloat) {
    // Rounding twice can miss by an ulp. Only bf16 reaches the integers that f32 must round.
    constexpr int64_t exactInF32 = int64_t{1} << 24;
    bool needsF64 = type == BF16 && !builder.analysis.getRange(value).isWithin(
                                        isUnsigned(from) ? 0 : -exactInF32, exactInF32);
    value = buildConversion(builder, value, getStoredType(context, needsF64 ? F64 : F32),
                            isUnsigned(from));
  }
  if (bytesOf(type) == 1)
    return builder.make<BuiltinOp>(stored, Builtin::ToFloat8, value);
  return buildConversion(builder, value, stored);
}

Parts buildStore(KernelBuilder &builder, Parts number, ElementType from, ElementType type) {
  if (type == Bool) {
    Value truth = builder.truth(false);
    for (Value part : number)
      truth = builder.either(truth, buildIsNonzero(builder, part));
    return {buildConversion(builder, truth, getStoredType(builder.getContext(), Bool))};
  }
  Parts element{buildStoredPart(builder, number[0], from, type)};
  if (isComplex(type))
    element.push_back(number.size() == 2 ? buildStoredPart(builder, number[1], from, type)
                                         : builder.number(element[0], 0));
  return element;
}

Parts buildLoad(KernelBuilder &builder, Parts element, ElementType type) {
  Type computing = getPartType(builder.getContext(), getComputingType(type));
  for (Value &part : element) {
    if (type == Bool)
      part = buildIsNonzero(builder, part);
    else
      part = buildConversion(builder, part, computing, isUnsigned(type));
  }
  return element;
}

} // namespace mlir::isaac
