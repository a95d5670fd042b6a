// Sums of products, and which indices their factors share.

#ifndef ISAAC_TRANSFORMS_ANALYSIS_CONTRACTION_H
#define ISAAC_TRANSFORMS_ANALYSIS_CONTRACTION_H

#include "Transforms/Analysis/Dependences.h"

namespace mlir::isaac {

struct SignedProduct {
  Value lhs, rhs;
  bool negated = false;
  Operation *op = nullptr;
};

/// `value` as a sum of products, or nothing if it has another summand.
SmallVector<SignedProduct> getProducts(Value value);

/// A reduction with the structure of a matrix product: each term is a sum of products, every left
/// factor has indices that no right factor has and the reverse, and all have the summed indices.
struct Contraction {
  /// With `mayBeVector`, a raised product may have no columns.
  static std::optional<Contraction> match(ReduceOp reduce, bool mayBeVector = false);

  /// The distinct left or right factors.
  SmallVector<Value> getFactors(bool left) const;
  /// The indices in `set`, the innermost first.
  SmallVector<Value> getIndices(SourceSet set) const;
  /// Whether the products are `isaac.product`s.
  bool isRaised() const;
  /// The most depth that one step may have, or 0 for any. In a step of its own only the largest of
  /// a split's products meet a large sum, so it may be deeper than their `flush`.
  int64_t getDepthLimit() const;

  ReduceOp reduce;
  /// For each result, but for the narrower states that may follow `isaac.product`s. The left
  /// factors are those with the outermost unshared index.
  SmallVector<SmallVector<SignedProduct>> sums;
  /// What multiplies the one raised product, and lacks the last summed index. Usually null.
  Value scale;
  /// The enclosing indices and then the summed ones, which the sets below number.
  SmallVector<Value> indices;
  SourceSet rows = 0, columns = 0, depth = 0, batch = 0;
};

/// Whether the launches that repeat a raised `product` agree on its bits only if each takes all its
/// depth in one step.
bool needsWholeDepth(const Contraction &product);

/// Whether `op` holds an `isaac.product`.
bool hasProduct(Operation *op);

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_ANALYSIS_CONTRACTION_H
