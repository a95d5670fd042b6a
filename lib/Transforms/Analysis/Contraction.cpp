#include "Transforms/Analysis/Contraction.h"

#include "dialect/Contains.h"
#include "dialect/TileOps.h"
#include "llvm/ADT/SetVector.h"

namespace mlir::isaac {

static bool collectProducts(Value value, bool negated, SmallVector<SignedProduct> &products) {
  constexpr size_t maxProducts = 24;
  Operation *op = value.getDefiningOp();
  if (isa_and_nonnull<arith::MulFOp, arith::MulIOp, ProductOp>(op)) {
    products.push_back({op->getOperand(0), op->getOperand(1), negated, op});
    return products.size() <= maxProducts;
  }
  if (isa_and_nonnull<arith::NegFOp>(op))
    return collectProducts(op->getOperand(0), !negated, products);
  return isa_and_nonnull<arith::AddFOp, arith::AddIOp, arith::SubFOp>(op) &&
         collectProducts(op->getOperand(0), negated, products) &&
         collectProducts(op->getOperand(1), negated != isa<arith::SubFOp>(op), products);
}

SmallVector<SignedProduct> getProducts(Value value) {
  SmallVector<SignedProduct> products;
  if (!collectProducts(value, /*negated=*/false, products))
    products.clear();
  return products;
}

std::optional<Contraction> Contraction::match(ReduceOp reduce, bool mayBeVector) {
  auto sums = llvm::map_to_vector(reduce.getTerms(), getProducts);
  Value scale;
  if (auto scaling = reduce.getTerms()[0].getDefiningOp<arith::MulFOp>();
      scaling && scaling.getLhs().getDefiningOp<ProductOp>())
    sums[0] = getProducts(scaling.getLhs()), scale = scaling.getRhs();
  auto isRaised = [](ArrayRef<SignedProduct> sum) {
    return !sum.empty() && isa<ProductOp>(sum.front().op);
  };
  if (isRaised(sums.front()))
    sums.erase(llvm::find_if_not(sums, isRaised), sums.end());
  Contraction found{reduce, std::move(sums), scale, getEnclosingIndices(reduce)};
  size_t outer = found.indices.size();
  llvm::append_range(found.indices, reduce.getIndices());
  if (found.indices.size() >= Dependences::maxSources || reduce.getGuard() ||
      llvm::any_of(ArrayRef(reduce.getCombiners()).take_front(found.sums.size()),
                   [](Combiner kind) { return kind != Combiner::Sum; }))
    return std::nullopt;
  found.depth = llvm::maskTrailingOnes<SourceSet>(reduce.getIndices().size()) << outer;

  Dependences dependences(found.indices);
  SourceSet left = 0, right = 0;
  for (MutableArrayRef<SignedProduct> sum : found.sums) {
    if (sum.empty())
      return std::nullopt;
    for (SignedProduct &product : sum) {
      SourceSet lhs = dependences.get(product.lhs), rhs = dependences.get(product.rhs);
      if (llvm::countr_zero(rhs & ~lhs) < llvm::countr_zero(lhs & ~rhs)) {
        std::swap(product.lhs, product.rhs);
        std::swap(lhs, rhs);
      }
      if (left && (lhs != left || rhs != right))
        return std::nullopt;
      std::tie(left, right) = std::pair(lhs, rhs);
    }
  }
  found.rows = left & ~right;
  found.columns = right & ~left;
  found.batch = left & right & ~found.depth;
  if (!found.rows || (!found.columns && !(mayBeVector && found.isRaised())) ||
      (left & right & found.depth) != found.depth)
    return std::nullopt;
  return found;
}

SmallVector<Value> Contraction::getFactors(bool left) const {
  SetVector<Value, SmallVector<Value>> factors;
  for (ArrayRef<SignedProduct> sum : sums)
    for (const SignedProduct &product : sum)
      factors.insert(left ? product.lhs : product.rhs);
  return factors.takeVector();
}

SmallVector<Value> Contraction::getIndices(SourceSet set) const {
  return llvm::map_to_vector(llvm::reverse(getMembers(set)),
                             [&](int64_t number) { return indices[number]; });
}

bool Contraction::isRaised() const {
  return llvm::all_of(sums, [](ArrayRef<SignedProduct> sum) {
    return llvm::all_of(sum,
                        [](const SignedProduct &product) { return isa<ProductOp>(product.op); });
  });
}

int64_t Contraction::getDepthLimit() const {
  auto product = dyn_cast<ProductOp>(sums.front().front().op);
  return product ? int64_t(product.getFlush()) * (sums.front().size() > 2 ? 4 : 1) : 0;
}

bool needsWholeDepth(const Contraction &product) {
  auto first = cast<ProductOp>(product.sums.front().front().op);
  return first.getRepeated() && (first.getFlush() || product.sums.front().size() > 1);
}

bool hasProduct(Operation *op) { return containsOp<ProductOp>(op); }

} // namespace mlir::isaac
