#include "Compiler/Operations.h"

#include "Compiler/LargeStack.h"
#include "Compiler/Session.h"
#include "Transforms/Analysis/Access.h"
#include "Transforms/Analysis/Dependences.h"
#include "Transforms/Analysis/Scalars.h"

namespace isaac {

using namespace mlir;
using namespace mlir::isaac;

/// The unit that multiplies such an operand.
static Unit unitFor(Value operand) {
  Operation *producer = operand.getDefiningOp();
  if (isa_and_present<arith::ExtFOp, arith::ExtSIOp, arith::ExtUIOp>(producer))
    return unitFor(producer->getOperand(0));
  if (auto choice = dyn_cast_if_present<arith::SelectOp>(producer))
    return unitFor(choice.getTrueValue());
  if (isTf32(operand))
    return Unit::TensorTf32;
  Type type = operand.getType();
  if (type.getIntOrFloatBitWidth() <= 16)
    return type.getIntOrFloatBitWidth() == 16 ? Unit::Tensor16 : Unit::Tensor8;
  if (type.isF64())
    return Unit::F64;
  return type.isF32() ? Unit::F32 : Unit::Scalar;
}

/// Counts the additions and multiplications that make a term, down to the operands of a product.
static int countTerm(Value term, Unit &unit) {
  Operation *op = term.getDefiningOp();
  if (isa_and_present<arith::MulFOp, arith::MulIOp>(op)) {
    unit = std::max(unitFor(op->getOperand(0)), unitFor(op->getOperand(1)));
    return 1;
  }
  if (auto filter = dyn_cast_if_present<arith::SelectOp>(op))
    return countTerm(filter.getTrueValue(), unit);
  if (isa_and_present<arith::AddFOp, arith::SubFOp, arith::AddIOp, arith::SubIOp>(op))
    return 1 + countTerm(op->getOperand(0), unit) + countTerm(op->getOperand(1), unit);
  return 0;
}

/// How many different terms a reduction has: an outer index that it ignores adds none.
static double countTerms(ReduceOp reduce) {
  SmallVector<Value> outer = getEnclosingIndices(reduce), indices(reduce.getIndices());
  for (int64_t number : getMembers(Dependences(outer).get(reduce.getResults())))
    indices.push_back(outer[number]);
  double terms = 1;
  for (Value index : indices)
    terms *= double(matchInteger(getIndexExtent(index)).value_or(1));
  return terms;
}

std::map<Unit, double> countOperations(const Program &program, const Problem &problem) {
  return onLargeStack([&] {
    Session session(program, problem);
    std::map<Unit, double> operations;
    session.module().walk([&](ReduceOp reduce) {
      for (Value term : reduce.getTerms()) {
        Unit unit = Unit::Scalar;
        int each = 1 + countTerm(term, unit);
        operations[unit] += countTerms(reduce) * each;
      }
    });
    return operations;
  });
}

} // namespace isaac
