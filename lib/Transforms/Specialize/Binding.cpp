#include "Transforms/Specialize/Binding.h"

#include "isaac/Error.h"
#include "mlir/IR/Diagnostics.h"
#include "llvm/ADT/SmallVectorExtras.h"

namespace mlir::isaac {

using ::isaac::Expr;
using ::isaac::Problem;
using ::isaac::Signature;

template <typename Entry>
static DenseMap<StringRef, const Entry *> indexByName(const std::vector<Entry> &entries) {
  DenseMap<StringRef, const Entry *> index;
  for (const Entry &entry : entries)
    index[entry.name] = &entry;
  return index;
}

static LogicalResult checkTypes(Location loc, const Signature &signature, const Problem &problem) {
  for (const std::string &variable : signature.typeVariables)
    if (!problem.types.contains(variable))
      return emitError(loc) << "the problem gives no type for '" << variable << "'";
  for (const auto &[name, type] : problem.types)
    if (!llvm::is_contained(signature.typeVariables, name))
      return emitError(loc) << "the kernel has no type variable '" << name << "'";
  return success();
}

static LogicalResult checkTensors(Location loc, const Signature &signature,
                                  const Problem &problem) {
  auto parameters = indexByName(signature.parameters);
  for (const auto &[name, tensor] : problem.tensors) {
    const Signature::Parameter *parameter = parameters.lookup(name);
    if (!parameter || !parameter->isTensor())
      return emitError(loc) << "the kernel has no tensor '" << name << "'";
    if (!tensor.strides.empty() && tensor.strides.size() != parameter->shape.size())
      return emitError(loc) << "'" << name << "' needs " << parameter->shape.size() << " strides";
    for (const std::string &input : tensor.sameAs)
      if (llvm::none_of(parameter->inPlaceInputs,
                        [&](unsigned i) { return signature.parameters[i].name == input; }))
        return emitError(loc) << "'" << name << "' can't be the same view as '" << input << "'";
  }
  return success();
}

static bool isFixed(const Expr &expr, ArrayRef<Problem::Value> symbols) {
  if (expr.isSymbol())
    return symbols[expr.value].isFixed();
  return llvm::all_of(expr.operands,
                      [&](const Expr &operand) { return isFixed(operand, symbols); });
}

/// Reports `expr`, which is `what`, if its symbols are fixed and it comes to less than `least`.
static LogicalResult checkAtLeast(Location loc, const Expr &expr, int64_t least,
                                  ArrayRef<Problem::Value> symbols, ArrayRef<int64_t> values,
                                  const Twine &what, StringRef fault) {
  if (!isFixed(expr, symbols))
    return success();
  try {
    if (expr.evaluate(values) >= least)
      return success();
    return emitError(loc) << what << " " << fault;
  } catch (const ::isaac::Error &error) {
    return emitError(loc) << what << " can't be evaluated: " << std::string(error.what());
  }
}

FailureOr<SmallVector<Problem::Value>> bindProblem(Location loc, const Signature &signature,
                                                   const Problem &problem) {
  if (failed(checkTypes(loc, signature, problem)) || failed(checkTensors(loc, signature, problem)))
    return failure();
  auto declared = indexByName(signature.symbols);
  for (const auto &[name, value] : problem.symbols)
    if (!declared.contains(name))
      return emitError(loc) << "the kernel has no extent or const '" << name << "'";

  SmallVector<Problem::Value> symbols;
  for (const Signature::Symbol &symbol : signature.symbols) {
    if (auto given = problem.symbols.find(symbol.name); given != problem.symbols.end())
      symbols.push_back(given->second);
    else if (symbol.defaultValue)
      symbols.push_back(Problem::Value::fixed(*symbol.defaultValue));
    else
      return emitError(loc) << "the problem gives no value for '" << symbol.name << "'";
    if (!symbol.isConst && symbols.back().min < 0)
      return emitError(loc) << "the extent '" << symbol.name << "' can't be negative";
  }

  auto values = llvm::map_to_vector(symbols, [](const Problem::Value &value) { return value.min; });
  for (const ::isaac::Check &check : signature.requirements)
    if (failed(checkAtLeast(loc, check.condition, 1, symbols, values,
                            "the requirement " + check.message, "is not met")))
      return failure();
  for (const Signature::Parameter &parameter : signature.parameters)
    for (const Expr &extent : parameter.shape)
      if (failed(checkAtLeast(loc, extent, 0, symbols, values,
                              "an extent of '" + parameter.name + "'", "is negative")))
        return failure();
  return symbols;
}

} // namespace mlir::isaac
