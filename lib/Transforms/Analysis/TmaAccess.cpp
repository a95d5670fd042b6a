#include "Transforms/Analysis/TmaAccess.h"

#include "Transforms/Analysis/Conditions.h"
#include "Transforms/Analysis/Contraction.h"
#include "Transforms/Analysis/TmaBuffer.h"
#include "dialect/TileOps.h"
#include "llvm/ADT/SetVector.h"

#include <numeric>

namespace mlir::isaac {

static bool isTile(Value value) { return isa<RankedTensorType>(value.getType()); }

/// An index that takes steps longer than TMA's can only be the same throughout a tile.
static bool walksBox(std::pair<Value, int64_t> term) {
  return isWalker(term.first) && (term.second <= 8 || !isa<BlockArgument>(term.first));
}

/// Takes the walker of step 1 out of `form`, and gives it or null.
static Value takeUnitWalker(LinearForm &form) {
  auto *term =
      llvm::find_if(form.terms, [](auto term) { return isWalker(term.first) && term.second == 1; });
  if (term == form.terms.end())
    return nullptr;
  Value walker = term->first;
  form.terms.erase(term);
  return walker;
}

/// Whether `block` is the body of a batch of products, and `values` only pick one of its matrices.
/// A tile has just one of those.
static bool areOfBatch(Block *block, ValueRange values) {
  auto reduce = dyn_cast<ReduceOp>(block->getParentOp());
  std::optional<Contraction> product = reduce ? Contraction::match(reduce) : std::nullopt;
  return product && product->isRaised() &&
         !(Dependences(product->indices).get(values) & ~product->batch);
}

static bool isOfBatch(Value atom) { return areOfBatch(atom.getParentBlock(), atom); }

bool isBox(ArrayRef<LinearForm> subscripts, bool isTiled) {
  DenseSet<std::pair<Value, int64_t>> seen;
  for (const LinearForm &subscript : subscripts)
    for (auto [atom, factor] : subscript.terms) {
      if (!isWalker(atom)) {
        if (isTiled ? isTile(atom) : !isHostValue(atom) && !isOfBatch(atom))
          return false;
        continue;
      }
      auto iota = atom.getDefiningOp<IotaOp>();
      if (!seen.insert(iota ? std::pair(Value(), iota.getAxis()) : std::pair(atom, 0UL)).second ||
          (isTiled && (factor > 8 || factor < 0)))
        return false;
    }
  return true;
}

/// Whether `atoms` come from memory, and are the same for all the rows of a page and along them.
static bool pickPage(IndexAnalysis &analysis, ArrayRef<Value> atoms, FloorModOp row,
                     const TmaAccess &box) {
  SetVector<Value> slice(atoms.begin(), atoms.end());
  for (size_t next = 0; next < slice.size(); ++next) {
    Value value = slice[next];
    auto page = value.getDefiningOp<FloorDivOp>();
    if (page && matchInteger(page.getRhs()) == matchInteger(row.getRhs()) &&
        isSameForm(analysis.getForm(page.getLhs()), analysis.getForm(row.getLhs())))
      continue;
    if (isWalker(value) &&
        (isTile(value) || value == box.pageWalker || box.subscripts.front().terms.contains(value)))
      return false;
    if (Operation *op = value.getDefiningOp();
        op && !isHostValue(value) && isTile(value) == isTile(row))
      slice.insert_range(getInputs(op));
  }
  return llvm::any_of(slice, [](Value value) { return value.getDefiningOp<ReadOp>(); });
}

/// Succeeds if the subscripts make a box within each page.
static LogicalResult findPages(IndexAnalysis &analysis, TmaAccess &box, bool isTiled) {
  // Fewer rows would start inside the pattern of a swizzle.
  constexpr int64_t leastRows = 8;
  FloorModOp row;
  SmallVector<Value> others;
  SmallVector<LinearForm> withinPage(box.subscripts.size());
  for (auto [subscript, walk] : llvm::zip(box.subscripts, withinPage))
    for (auto [atom, factor] : subscript.terms) {
      auto remainder = atom.template getDefiningOp<FloorModOp>();
      if (isWalker(atom))
        walk.add(atom, factor);
      else if (!row && remainder && factor == 1 && isTile(atom) == isTiled &&
               &walk != &withinPage.front() && !isOfBatch(atom))
        row = remainder;
      else
        others.push_back(atom);
    }
  if (!row)
    return failure();
  LinearForm start = analysis.getForm(row.getLhs());
  box.pageWalker = takeUnitWalker(start);
  if (!box.pageWalker)
    return failure();
  box.pageRows = std::gcd(matchInteger(row.getRhs()).value_or(1), analysis.getDivisor(start));
  if (isTiled)
    box.pageRows =
        std::gcd(box.pageRows, cast<ShapedType>(box.pageWalker.getType()).getNumElements());
  if (box.pageRows % leastRows != 0 || llvm::any_of(start.terms.keys(), isTile) ||
      !pickPage(analysis, others, row, box))
    return failure();
  for (auto [subscript, walk] : llvm::zip(box.subscripts, withinPage))
    if (subscript.terms.erase(row)) {
      subscript.add(box.pageWalker, 1), walk.add(box.pageWalker, 1);
      if (walk.terms.size() > 1)
        return failure();
    }
  return success(isBox(withinPage, isTiled));
}

/// Whether a product beside `read` sums over `walker`, and a tile has `others` in common.
static bool boundsSum(Operation *read, Value walker, ArrayRef<Value> others) {
  if (auto iota = walker.getDefiningOp<IotaOp>())
    return llvm::none_of(others, isTile) &&
           llvm::any_of(read->getBlock()->getOps<GemmOp>(), [&](GemmOp gemm) {
             return llvm::is_contained(gemm.getDepth(), iota.getAxis());
           });
  return areOfBatch(walker.getParentBlock(), others);
}

static bool isCut(IndexAnalysis &analysis, const Access &access, const TmaAccess &box,
                  Value condition) {
  std::optional<LinearForm> form = getConditionForm(analysis, condition);
  // The elements of a window serve several terms, so it can't be cleared by the terms' places.
  auto isWindow = [](const LinearForm &subscript) {
    return llvm::count_if(subscript.terms, walksBox) > 1;
  };
  if (!form || access.isWrite() || llvm::any_of(box.subscripts, isWindow))
    return false;
  return llvm::any_of(box.subscripts, [&](const LinearForm &subscript) {
    const auto *walk = llvm::find_if(subscript.terms, walksBox);
    LinearForm rest = *form;
    return walk != subscript.terms.end() && rest.terms.erase(walk->first) &&
           boundsSum(access.op, walk->first, llvm::to_vector(rest.terms.keys()));
  });
}

std::optional<TmaAccess> matchTma(IndexAnalysis &analysis, const Access &access,
                                  StringRef &reason) {
  auto refuse = [&](StringRef why) {
    reason = why;
    return std::nullopt;
  };
  int64_t perPiece = 16 / access.getElementBytes();
  OperandRange extents = access.buffer.getExtents();
  TmaAccess box{getTmaDimensions(analysis, access, reason)};
  if (box.dims.empty())
    return std::nullopt;
  for (int64_t dim : box.dims)
    box.subscripts.push_back(analysis.getForm(access.subscripts[dim]));
  if (!isBox(box.subscripts, isTile(access.value)) &&
      (access.isWrite() || failed(findPages(analysis, box, isTile(access.value)))))
    return refuse("its subscripts don't make a box");

  LinearForm start = box.subscripts.front();
  if (!takeUnitWalker(start))
    return refuse("no index walks its contiguous dimension");
  if (analysis.getDivisor(start) % perPiece != 0 || llvm::any_of(start.terms, walksBox))
    return refuse("its rows don't start on multiples of 16 bytes");
  if (access.isWrite() && analysis.getDivisor(extents[box.dims.front()]) % perPiece != 0)
    return refuse("its rows don't end on multiples of 16 bytes");
  auto isPlainStore = [&](const LinearForm &subscript) {
    return analysis.getRange(subscript).min >= 0 &&
           llvm::count_if(subscript.terms.keys(), isTile) <= 1;
  };
  if (access.isWrite() && !llvm::all_of(box.subscripts, isPlainStore))
    return refuse("its box may start before the tensor, or have gaps");
  for (Value condition : getConjuncts(access.mask)) {
    if (isBoundsCheck(analysis, access, box.dims, condition))
      continue;
    if (!isCut(analysis, access, box, condition))
      return refuse("it has a mask other than its bounds");
    box.cuts.push_back(condition);
  }
  return box;
}

} // namespace mlir::isaac
