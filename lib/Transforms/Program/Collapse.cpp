// Makes one index of several, where a launch walks them as one.

#include "Transforms/Analysis/Access.h"
#include "Transforms/Analysis/FoldingBuilder.h"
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

/// Whether `outer` and `inner` are used only as subscripts, always together and as one index would.
static bool walkAsOne(FoldingBuilder &builder, Value outer, Value inner) {
  auto isFine = [&](Operation *user) {
    std::optional<Access> access = Access::of(user);
    if (!access || access->value == outer || access->value == inner ||
        llvm::count(access->subscripts, outer) != 1 || llvm::count(access->subscripts, inner) != 1)
      return false;
    OperandRange strides = access->buffer.getStrides();
    Value row = builder.mul(strides[findDimension(*access, inner)], getIndexExtent(inner));
    LinearForm gap =
        builder.form(row).add(builder.form(strides[findDimension(*access, outer)]), -1);
    return gap.isConstant() && gap.constant == 0;
  };
  return llvm::all_of(outer.getUsers(), isFine) && llvm::all_of(inner.getUsers(), isFine);
}

static void collapse(FoldingBuilder &builder, IndexScope scope, unsigned outer, unsigned inner) {
  Value kept = scope.getIndices()[inner], dropped = scope.getIndices()[outer];
  Value extent = builder.mul(scope.getExtents()[outer], scope.getExtents()[inner]);
  for (Operation *user : llvm::to_vector(dropped.getUsers())) {
    Access access = *Access::of(user);
    SmallVector<Value> extents = access.buffer.getExtents(), strides = access.buffer.getStrides();
    SmallVector<Value> subscripts = access.subscripts;
    extents[findDimension(access, kept)] = extent;
    for (SmallVector<Value> *list : {&extents, &strides, &subscripts})
      list->erase(list->begin() + findDimension(access, dropped));
    replaceView(access, extents, strides, subscripts);
  }
  getMutableExtents(scope)[inner].set(extent);
  getMutableExtents(scope).erase(outer);
  scope.getBlock().eraseArgument(outer);
}

/// Scopes with the same extents collapse alike, so that they can go on sharing their reads.
static bool collapseOnePair(LaunchOp launch, ArrayRef<IndexScope> scopes) {
  FoldingBuilder builder(launch);
  unsigned rank = IndexScope(scopes.front()).getIndices().size();
  for (unsigned outer = 0; outer < rank; ++outer)
    for (unsigned inner = 0; inner < rank; ++inner)
      if (outer != inner && llvm::all_of(scopes, [&](IndexScope scope) {
            return walkAsOne(builder, scope.getIndices()[outer], scope.getIndices()[inner]);
          })) {
        for (IndexScope scope : scopes)
          collapse(builder, scope, outer, inner);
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
