#include "Transforms/Program/OnePass.h"

#include "Transforms/Analysis/Contraction.h"
#include "Transforms/Analysis/Dependences.h"
#include "Transforms/Analysis/Maps.h"
#include "Transforms/Builders/Cloner.h"
#include "dialect/Combiner.h"

namespace mlir::isaac {
namespace {

bool hasOnly(ReduceOp reduce, Combiner combiner) {
  return reduce && reduce.getCombiners() == SmallVector{combiner} &&
         llvm::equal(reduce.getResults(), getElements(reduce->getParentOfType<MapOp>()));
}

/// Two maps of one shape, whose reductions have the same extents and at least one term.
class Pair {
public:
  /// `read`, in `second`, must be of the first's result at its own indices.
  static std::optional<Pair> match(FoldingBuilder &builder, ReadOp read, Combiner combiner,
                                   MapOp second) {
    auto first = read ? read.getArray().getDefiningOp<MapOp>() : nullptr;
    if (!first || !hasOnly(getReduction(first), combiner) || read.getMask() ||
        !llvm::equal(read.getSubscripts(), second.getIndices()) ||
        !llvm::equal(first.getExtents(), second.getExtents()))
      return std::nullopt;
    OperandRange extents = getReduction(second).getExtents();
    if (!llvm::equal(getReduction(first).getExtents(), extents) ||
        llvm::any_of(extents, [&](Value n) { return builder.analysis.getRange(n).min < 1; }))
      return std::nullopt;
    return Pair(builder, first, second);
  }

  /// Each cloner gives its reduction's code at the new indices.
  using BuildTerms = function_ref<SmallVector<Value>(Cloner &ofFirst, Cloner &ofSecond)>;
  /// Gives the results of both maps.
  using Finish = function_ref<SmallVector<Value>(ValueRange results, Cloner &ofSecond)>;

  MapOp build(ArrayRef<Combiner> combiners, TypeRange types, BuildTerms buildTerms, Finish finish) {
    builder.setInsertionPoint(second);
    return buildMap(builder, second.getExtents(), [&](ValueRange outer) {
      ReduceOp both = buildReduce(builder, combiners, getReduction(second).getExtents(), types,
                                  [&](ValueRange inner) {
                                    Cloner ofFirst(builder, first.getIndices(), outer),
                                        ofSecond(builder, second.getIndices(), outer);
                                    ofFirst.mapping.map(getReduction(first).getIndices(), inner);
                                    ofSecond.mapping.map(getReduction(second).getIndices(), inner);
                                    return buildTerms(ofFirst, ofSecond);
                                  });
      Cloner ofSecond(builder, second.getIndices(), outer);
      return finish(both.getResults(), ofSecond);
    });
  }

  /// Does nothing if `merged` needs a value that the first map's place doesn't have.
  void replaceBy(MapOp merged) {
    for (Value input : getInputs(merged))
      if (!input.getDefiningOp()->isBeforeInBlock(first))
        return;
    merged->moveBefore(first);
    first.getResult(0).replaceAllUsesWith(merged.getResult(0));
    second.getResult(0).replaceAllUsesWith(merged.getResult(1));
  }

  MapOp first, second;

private:
  Pair(FoldingBuilder &builder, MapOp first, MapOp second)
      : first(first), second(second), builder(builder) {}

  FoldingBuilder &builder;
};

} // namespace

void mergeSumOfSquares(FoldingBuilder &builder, MapOp total) {
  ReduceOp squares = getReduction(total);
  auto square = hasOnly(squares, Combiner::Sum)
                    ? squares.getTerms()[0].getDefiningOp<arith::MulFOp>()
                    : nullptr;
  auto difference = square && square.getLhs() == square.getRhs()
                        ? square.getLhs().getDefiningOp<arith::SubFOp>()
                        : nullptr;
  if (!difference)
    return;
  Dependences onTerm(squares.getIndices());
  Value x = difference.getLhs(), center = difference.getRhs();
  if (onTerm.get(center))
    std::swap(x, center);
  if (onTerm.get(center))
    return;

  for (ReadOp read : squares.getOps<ReadOp>()) {
    std::optional<Pair> pair = Pair::match(builder, read, Combiner::Sum, total);
    if (!pair || read.getType() != x.getType() || !Dependences(read.getResult()).get(center))
      continue;
    bool isSame = false;
    Type type = x.getType();
    auto buildTerms = [&](Cloner &ofSum, Cloner &ofSquares) -> SmallVector<Value> {
      Value term = ofSum.clone(getReduction(pair->first).getTerms()[0]), zero = builder.zero(type);
      isSame = term == ofSquares.clone(x);
      return {term, builder.number(type, 1), term, zero, zero};
    };
    auto finish = [&](ValueRange both, Cloner &ofSquares) -> SmallVector<Value> {
      ofSquares.mapping.map(read.getResult(), both[0]);
      return {both[0], buildSquaresAbout(builder, builder.getLoc(), both.drop_front(),
                                         ofSquares.clone(center))};
    };
    MapOp merged = pair->build({Combiner::Sum, Combiner::Moments}, SmallVector<Type>(5, type),
                               buildTerms, finish);
    if (isSame)
      return pair->replaceBy(merged);
  }
}

} // namespace mlir::isaac
