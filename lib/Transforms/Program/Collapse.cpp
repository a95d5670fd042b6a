// Makes one index of several, where a launch walks them as one.

#include "Transforms/Analysis/Access.h"
#include "Transforms/Builders/FoldingBuilder.h"
#include "Transforms/Program/Scopes.h"

namespace mlir::isaac {

static MutableOperandRange getMutableExtents(IndexScope scope) {
  return TypeSwitch<Operation *, MutableOperandRange>(scope).Case<LaunchOp, ReduceOp, EachOp>(
      [](auto op) { return op.getExtentsMutable(); });
}

/// Makes `access` use a view of the same memory with these dimensions.
static void replaceView(const Access &access, ValueRange extents, ValueRange strides,
                        ValueRange subscripts) {
  OpBuilder builder(access.op->getParentOfType<LaunchOp>());
  BufferOp old = access.buffer;
  Value view = BufferOp::create(builder, old.getLoc(),
                                ArrayType::get(extents.size(), old.getType().getElementType()),
                                old.getMemory(), extents, strides, old.getOffset());
  TypeSwitch<Operation *>(access.op).Case<ReadOp, WriteOp>([&](auto op) {
    op.getArrayMutable().set(view);
    op.getSubscriptsMutable().assign(subscripts);
  });
}

/// Ends each dimension where the index that walks it ends, so that the two have one tail.
static void trimView(const Access &access) {
  SmallVector<Value> extents = access.buffer.getExtents();
  for (auto [extent, subscript] : llvm::zip(extents, access.subscripts))
    if (Value bound = getIndexExtent(subscript); bound && !access.mask)
      extent = bound;
  if (!llvm::equal(extents, access.buffer.getExtents()))
    replaceView(access, extents, access.buffer.getStrides(), llvm::to_vector(access.subscripts));
}

static size_t findDimension(const Access &access, Value index) {
  return llvm::find(access.subscripts, index) - access.subscripts.begin();
}

/// Whether the result of `op` is a linear form of its operands.
static bool isSum(IndexAnalysis &analysis, Operation *op) {
  return isa<arith::AddIOp, arith::SubIOp, arith::MulIOp>(op) &&
         !analysis.getForm(op->getResult(0)).terms.contains(op->getResult(0));
}

/// Adds the uses of `value`, or of a sum that holds it.
static void findUses(IndexAnalysis &analysis, Value value, SetVector<OpOperand *> &uses) {
  for (OpOperand &use : value.getUses()) {
    Operation *user = use.getOwner();
    if (uses.insert(&use) && isSum(analysis, user))
      findUses(analysis, user->getResult(0), uses);
  }
}

namespace {

/// Two indices of a scope, of which `inner` may come to stand for `outer * extent + inner`.
class IndexPair {
public:
  IndexPair(FoldingBuilder &builder, IndexScope scope, unsigned outerNumber, unsigned innerNumber)
      : builder(builder), scope(scope), outer(scope.getIndices()[outerNumber]),
        inner(scope.getIndices()[innerNumber]) {
    findUses(builder.analysis, outer, uses);
    findUses(builder.analysis, inner, uses);
  }

  /// Whether they are used only in subscripts, always together and as one index would be.
  bool walksAsOne() {
    std::optional<int64_t> extent = matchInteger(getIndexExtent(inner));
    auto holdsAsOne = [&](Value subscript) {
      LinearForm form = builder.form(subscript);
      int64_t row = 0;
      return extent && !llvm::MulOverflow(form.terms.lookup(inner), *extent, row) &&
             form.terms.lookup(outer) == row;
    };
    return llvm::all_of(uses, [&](OpOperand *use) {
      std::optional<Access> access = Access::of(use->getOwner());
      if (!access)
        return isSum(builder.analysis, use->getOwner());
      return use->get() != access->value &&
             (areDimensions(*access) || llvm::all_of(access->subscripts, holdsAsOne));
    });
  }

  /// Leaves `outer` unused.
  void collapse() {
    Value extent = builder.mul(getIndexExtent(outer), getIndexExtent(inner));
    SetVector<Operation *> accesses;
    DenseSet<Value> sums;
    for (OpOperand *use : uses) {
      sums.insert(use->get());
      if (Access::of(use->getOwner()))
        accesses.insert(use->getOwner());
    }
    for (Operation *user : accesses) {
      Access access = *Access::of(user);
      SmallVector<Value> extents = access.buffer.getExtents(), strides = access.buffer.getStrides();
      SmallVector<Value> subscripts = access.subscripts;
      if (areDimensions(access)) {
        extents[findDimension(access, inner)] = extent;
        for (SmallVector<Value> *list : {&extents, &strides, &subscripts})
          list->erase(list->begin() + findDimension(access, outer));
      }
      OpBuilder::InsertionGuard restore(builder);
      builder.setInsertionPoint(user);
      for (Value &subscript : subscripts)
        if (LinearForm form = builder.form(subscript); sums.contains(subscript)) {
          form.terms.erase(outer);
          subscript = builder.materialize(form);
        }
      replaceView(access, extents, strides, subscripts);
    }
    getMutableExtents(scope)[inner.getArgNumber()].set(extent);
  }

private:
  bool holdsEither(Value value) {
    LinearForm form = builder.form(value);
    return form.terms.contains(outer) || form.terms.contains(inner);
  }

  /// Whether each is the subscript of a dimension, and the rows of those join up.
  bool areDimensions(const Access &access) {
    if (!llvm::is_contained(access.subscripts, outer) ||
        !llvm::is_contained(access.subscripts, inner) ||
        llvm::count_if(access.subscripts, [&](Value at) { return holdsEither(at); }) != 2)
      return false;
    OperandRange strides = access.buffer.getStrides();
    Value row = builder.mul(strides[findDimension(access, inner)], getIndexExtent(inner));
    LinearForm gap = builder.form(row).add(builder.form(strides[findDimension(access, outer)]), -1);
    return gap.isConstant() && gap.constant == 0;
  }

  FoldingBuilder &builder;
  IndexScope scope;
  BlockArgument outer, inner;
  SetVector<OpOperand *> uses;
};

} // namespace

/// All that is left of the uses of `value` are sums that nothing needs.
static void eraseUnusedSums(Value value) {
  while (!value.use_empty()) {
    Operation *sum = *value.user_begin();
    eraseUnusedSums(sum->getResult(0));
    sum->erase();
  }
}

/// Scopes with the same extents collapse alike, so that they can go on sharing their reads.
static bool collapseOnePair(LaunchOp launch, ArrayRef<IndexScope> scopes) {
  FoldingBuilder builder(launch);
  unsigned rank = IndexScope(scopes.front()).getIndices().size();
  for (unsigned outer = 0; outer < rank; ++outer)
    for (unsigned inner = 0; inner < rank; ++inner)
      if (outer != inner && llvm::all_of(scopes, [&](IndexScope scope) {
            return IndexPair(builder, scope, outer, inner).walksAsOne();
          })) {
        for (IndexScope scope : scopes)
          IndexPair(builder, scope, outer, inner).collapse();
        for (IndexScope scope : scopes) {
          eraseUnusedSums(scope.getIndices()[outer]);
          getMutableExtents(scope).erase(outer);
          scope.getBlock().eraseArgument(outer);
        }
        return true;
      }
  return false;
}

void collapseIndices(LaunchOp launch) {
  SmallVector<SmallVector<IndexScope>> families{{launch}};
  launch.getRegion().walk([&](Operation *op) {
    if (std::optional<Access> access = Access::of(op))
      trimView(*access);
    auto scope = dyn_cast<IndexScope>(op);
    if (!scope)
      return;
    auto *family = std::find_if(families.begin() + 1, families.end(), [&](auto &known) {
      return known[0]->getParentOp() == op->getParentOp() &&
             llvm::equal(known[0].getExtents(), scope.getExtents());
    });
    (family == families.end() ? families.emplace_back() : *family).push_back(scope);
  });
  for (ArrayRef<IndexScope> family : families)
    while (collapseOnePair(launch, family))
      continue;
}

} // namespace mlir::isaac
