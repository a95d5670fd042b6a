#include "Transforms/Specialize/Binding.h"

#include "isaac/Error.h"
#include "mlir/IR/Diagnostics.h"

namespace mlir::isaac {

using ::isaac::Expr;
using ::isaac::Problem;
using ::isaac::Signature;

template <typename Entry>
static const Entry *findNamed(const std::vector<Entry> &entries, StringRef name) {
  auto found = llvm::find_if(entries, [&](const Entry &entry) { return entry.name == name; });
  return found == entries.end() ? nullptr : &*found;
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
  for (const auto &[name, tensor] : problem.tensors) {
    const Signature::Parameter *parameter = findNamed(signature.parameters, name);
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

/// Reports `expr`, which is `what`, if its symbols are fixed and it comes to less than `least`.
static LogicalResult checkAtLeast(Location loc, const Expr &expr, int64_t least,
                                  ArrayRef<Problem::Value> symbols, const Twine &what,
                                  StringRef fault) {
  std::vector<int64_t> values;
  for (auto [number, symbol] : llvm::enumerate(symbols)) {
    if (!symbol.isFixed() && expr.uses(number))
      return success();
    values.push_back(symbol.min);
  }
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
  for (const auto &[name, value] : problem.symbols)
    if (!findNamed(signature.symbols, name))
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

  for (const ::isaac::Check &check : signature.requirements)
    if (failed(checkAtLeast(loc, check.condition, 1, symbols, "the requirement " + check.message,
                            "is not met")))
      return failure();
  for (const Signature::Parameter &parameter : signature.parameters)
    for (const Expr &extent : parameter.shape)
      if (failed(checkAtLeast(loc, extent, 0, symbols, "an extent of '" + parameter.name + "'",
                              "is negative")))
        return failure();
  return symbols;
}

} // namespace mlir::isaac
