#include "Transforms/Specialize/Faults.h"

#include "Transforms/Analysis/Dependences.h"
#include "Transforms/Analysis/Statements.h"
#include "dialect/IndexedOps.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::isaac {

/// Adds what `value` is computed from inside its statement, and then itself.
static void collectSources(Value value, llvm::SetVector<Value> &sources) {
  if (isHostValue(value) || sources.contains(value))
    return;
  if (Operation *op = value.getDefiningOp())
    for (Value input : getInputs(op))
      collectSources(input, sources);
  sources.insert(value);
}

void Faults::add(Value fault) {
  if (matchInteger(fault) == 0)
    return;
  llvm::SetVector<Value> sources;
  collectSources(fault, sources);
  auto innermost = cast<IndexScope>(builder.getInsertionBlock()->getParentOp());
  SmallVector<Value> indices = getEnclosingIndices(innermost);
  llvm::append_range(indices, innermost.getIndices());
  llvm::erase_if(indices, [&](Value index) { return !sources.contains(index); });

  OpBuilder::InsertionGuard restore(builder);
  builder.leaveScopes();
  auto map = MapOp::create(builder, ValueRange(), builder.getI8Type());
  builder.open(map);
  IRMapping copies;
  if (!indices.empty()) {
    auto any = ReduceOp::create(builder, Combiner::Any,
                                llvm::map_to_vector(indices, getIndexExtent), fault.getType());
    builder.open(any);
    copies.map(indices, any.getIndices());
  }
  for (Value source : sources)
    if (!copies.contains(source))
      builder.clone(*source.getDefiningOp(), copies);
  Value found = copies.lookupOrDefault(fault);
  if (!indices.empty())
    found = builder.close(found)[0];
  Value trapped = TrapOp::create(builder, found);
  builder.close(builder.make<arith::ExtUIOp>(builder.getI8Type(), trapped));
  setStatementName(map, builder.getStringAttr("checked"));
  statements.insert(builder.share(map)->getResult(0));
}

void Faults::keep(SmallVectorImpl<Value> &values, SmallVectorImpl<Value> &buffers) const {
  for (Value statement : statements) {
    values.push_back(statement);
    Value memory = WorkspaceOp::create(builder, builder.index(1));
    buffers.push_back(
        BufferOp::create(builder, statement.getType(), memory, ValueRange(), ValueRange(), 0));
  }
}

} // namespace mlir::isaac
