// Spares the reads of terms that a filter drops.
//
// Under `if j <= i`, a read of `x[i, j]` gets the mask `j < 16 * (i // 16) + 16`. That is weaker
// than the filter, but the same for all the elements of an aligned vector.

#include "Transforms/Analysis/Access.h"
#include "Transforms/Analysis/Conditions.h"
#include "Transforms/Analysis/Contraction.h"
#include "Transforms/Analysis/Scalars.h"
#include "Transforms/Analysis/TmaAccess.h"
#include "Transforms/Analysis/Weight.h"
#include "Transforms/Builders/FoldingBuilder.h"
#include "Transforms/Program/Scopes.h"
#include "dialect/Contains.h"
#include "dialect/TileOps.h"
#include "mlir/IR/Dominance.h"

namespace mlir::isaac {
namespace {

/// The elements of the widest vector.
constexpr int64_t grain = 16;

/// The conditions without which nothing depends on `read`.
SmallVector<Value> getFilter(ReadOp read) {
  constexpr size_t maxUsers = 64;
  std::optional<SmallVector<Value>> common;
  SetVector<Value> values;
  values.insert(read);
  for (size_t next = 0; next < values.size(); ++next)
    for (OpOperand &use : values[next].getUses()) {
      Operation *user = use.getOwner();
      if (auto choice = dyn_cast<arith::SelectOp>(user);
          choice && &use == &choice.getTrueValueMutable()) {
        SmallVector<Value> conditions = getConjuncts(choice.getCondition());
        llvm::erase_if(conditions,
                       [&](Value each) { return common && !llvm::is_contained(*common, each); });
        common = conditions;
      } else if (user->hasTrait<OpTrait::Elementwise>() && values.size() < maxUsers) {
        values.insert_range(user->getResults());
      } else {
        return {};
      }
    }
  return common.value_or(SmallVector<Value>());
}

/// Null unless the filter of `read` bounds the index along which it is contiguous.
Value buildMask(FoldingBuilder &builder, ReadOp read, const DominanceInfo &dominance) {
  std::optional<Access> access = Access::of(read);
  if (!access || access->mask)
    return nullptr;
  LinearForm address = access->estimateAddress(builder.analysis);
  builder.setInsertionPoint(read);
  Value mask;
  for (Value condition : getFilter(read)) {
    std::optional<LinearForm> rest = getConditionForm(builder.analysis, condition);
    if (!rest || !llvm::all_of(rest->terms.keys(),
                               [&](Value atom) { return dominance.properlyDominates(atom, read); }))
      continue;
    auto *along = llvm::find_if(rest->terms, [&](auto term) {
      return isWalker(term.first) && std::abs(term.second) == 1 &&
             address.terms.lookup(term.first) == 1;
    });
    if (along == rest->terms.end() || rest->terms.size() == 1)
      continue;
    auto [index, sign] = *along;
    rest->terms.erase(along);
    if (!builder.analysis.getRange(*rest).isWithin(INT64_MIN / 2, INT64_MAX / 2))
      continue;
    Value rounded = builder.mul(builder.floorDiv(builder.materialize(*rest), grain), grain);
    mask = builder.conjoin(mask, builder.less(builder.add(builder.mul(index, sign), rounded),
                                              builder.index(sign < 0)));
  }
  return mask;
}

/// `value`, a read or a conversion of one, with `mask` added to the read's.
Value addMask(FoldingBuilder &builder, Value value, Value mask) {
  if (auto read = value.getDefiningOp<ReadOp>())
    return builder.read(read.getArray(), read.getSubscripts(),
                        builder.conjoin(read.getMask(), mask));
  Operation *conversion = value.getDefiningOp();
  return builder.remake(conversion, addMask(builder, conversion->getOperand(0), mask));
}

/// An operand is cheapest as a masked read, which needs no registers, unless the mask keeps TMA
/// from copying it. Beside an operand that is fed, the threads would have to copy it either way.
void maskCopiedOperands(LaunchOp launch) {
  FoldingBuilder builder(launch);
  launch.walk([&](ProductOp product) {
    for (OpOperand &factor : product->getOpOperands().take_front(2)) {
      auto choice = factor.get().getDefiningOp<arith::SelectOp>();
      std::optional<Access> access =
          choice && isZero(choice.getFalseValue())
              ? Access::of(stripConversions(choice.getTrueValue()).getDefiningOp())
              : std::nullopt;
      if (!access || access->isScatteredBy(builder.analysis, choice.getCondition()))
        continue;
      builder.setInsertionPoint(product);
      Value masked = addMask(builder, choice.getTrueValue(), choice.getCondition());
      std::optional<Access> fewer = Access::of(stripConversions(masked).getDefiningOp());
      StringRef reason;
      if (!fewer || matchTma(builder.analysis, *fewer, reason) ||
          !matchTma(builder.analysis, *access, reason) ||
          getWeight(cast<ReduceOp>(product->getParentOp())))
        factor.set(masked);
    }
  });
}

} // namespace

void maskFilteredReads(LaunchOp launch) {
  maskCopiedOperands(launch);
  // TMA takes no such masks.
  if (containsOp<ReduceOp>(launch, [](ReduceOp op) { return Contraction::match(op).has_value(); }))
    return;
  FoldingBuilder builder(launch);
  DominanceInfo dominance(launch);
  llvm::MapVector<Value, SmallVector<std::pair<ReadOp, Value>>> masks;
  launch.walk([&](ReadOp read) {
    masks[read.getArray()].emplace_back(read, buildMask(builder, read, dominance));
  });
  // Where another scope needs the whole row, it is better read once for both.
  for (const auto &reads : llvm::make_second_range(masks))
    if (!llvm::is_contained(llvm::make_second_range(reads), Value()))
      for (auto [read, mask] : reads)
        read.getMaskMutable().assign(mask);
}

} // namespace mlir::isaac
