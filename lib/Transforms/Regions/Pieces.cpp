// A concatenation needs no launch if its pieces are stored where it would put them.

#include "Transforms/Analysis/Maps.h"
#include "Transforms/Builders/Cloner.h"
#include "Transforms/Regions/Steps.h"

namespace mlir::isaac {

/// Where in `map` the array of `read` would lie, if its subscripts are shifted indices.
static std::optional<Piece> placePiece(IndexAnalysis &analysis, MapOp map, ReadOp read) {
  Piece piece{read.getArray(), {}, SmallVector<int64_t>(map.getIndices().size())};
  for (auto [subscript, extent] : llvm::zip(read.getSubscripts(), getArrayExtents(piece.array))) {
    LinearForm form = analysis.getForm(subscript);
    auto index = form.terms.size() == 1 && form.terms.front().second == 1
                     ? dyn_cast<BlockArgument>(form.terms.front().first)
                     : nullptr;
    if (!index || !matchInteger(extent) || form.constant > 0 ||
        llvm::is_contained(piece.dimensions, index.getArgNumber()) ||
        *matchInteger(extent) - form.constant > matchInteger(getIndexExtent(index)))
      return std::nullopt;
    piece.dimensions.push_back(index.getArgNumber());
    piece.origin[index.getArgNumber()] = -form.constant;
  }
  return piece;
}

/// Whether the elements of `map` are those of `piece`, wherever that lies.
static bool holdsPiece(FoldingBuilder &builder, MapOp map, const Piece &piece) {
  bool holds = false;
  builder.setInsertionPoint(map);
  buildMap(builder, getArrayExtents(piece.array), [&](ValueRange own) {
    auto indices = llvm::map_to_vector(piece.origin, [&](int64_t at) { return builder.index(at); });
    for (auto [dimension, index] : llvm::zip(piece.dimensions, own))
      indices[dimension] = builder.add(indices[dimension], index);
    Value element = Cloner(builder, map.getIndices(), indices).clone(getElements(map)[0]);
    holds = element == builder.read(piece.array, own);
    return SmallVector{element};
  });
  return holds;
}

SmallVector<Piece> findPieces(FoldingBuilder &builder, MapOp map) {
  if (map.getNumResults() != 1 || !map.getOps<IndexScope>().empty() ||
      llvm::hasNItemsOrLess(map.getOps<ReadOp>(), 1))
    return {};
  SmallVector<Piece> pieces;
  double points = 0;
  for (ReadOp read : map.getOps<ReadOp>()) {
    std::optional<Piece> piece = placePiece(builder.analysis, map, read);
    if (!piece || !piece->array.getDefiningOp<MapOp>() ||
        llvm::any_of(pieces, [&](const Piece &other) { return other.array == piece->array; }))
      return {};
    points += estimatePoints(builder.analysis, getArrayExtents(piece->array));
    pieces.push_back(*piece);
  }
  bool isWhole = llvm::all_of(map.getExtents(), [](Value n) { return matchInteger(n) > 0; }) &&
                 points == estimatePoints(builder.analysis, map.getExtents());
  if (!isWhole ||
      !llvm::all_of(pieces, [&](const Piece &piece) { return holdsPiece(builder, map, piece); }))
    return {};
  return pieces;
}

} // namespace mlir::isaac
