// Which operands of an integer product are unsigned bytes. Integer types have no sign, so
// `isaac.product`, `isaac.gemm` and `isaac.mma` say so in an attribute.

#ifndef ISAAC_TRANSFORMS_ANALYSIS_SIGNEDNESS_H
#define ISAAC_TRANSFORMS_ANALYSIS_SIGNEDNESS_H

#include "dialect/Ops.h"

namespace mlir::isaac {

struct Signedness {
  static Signedness of(Operation *product) {
    return {product->hasAttr(lhsName), product->hasAttr(rhsName)};
  }
  Signedness swap() const { return {isRhsUnsigned, isLhsUnsigned}; }
  void giveTo(Operation *product) const {
    for (auto [name, isUnsigned] : {std::pair(lhsName, isLhsUnsigned), {rhsName, isRhsUnsigned}}) {
      product->removeAttr(name);
      if (isUnsigned)
        product->setDiscardableAttr(name, UnitAttr::get(product->getContext()));
    }
  }

  static constexpr StringLiteral lhsName = "isaac.unsigned_lhs", rhsName = "isaac.unsigned_rhs";
  bool isLhsUnsigned = false, isRhsUnsigned = false;
};

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_ANALYSIS_SIGNEDNESS_H
