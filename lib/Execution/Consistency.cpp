#include "Execution/Consistency.h"

#include "isaac/Tensor.h"

#include <algorithm>

using namespace isaac;
using Parameter = Signature::Parameter;

bool isaac::isConsistent(const Expr &expr) {
  using enum Expr::Kind;
  size_t count = expr.kind <= Symbol ? 0 : expr.kind == Not ? 1 : expr.kind == Select ? 3 : 2;
  return expr.kind <= Select && expr.operands.size() == count;
}

bool isaac::isConsistent(const Binary &binary) {
  return std::ranges::all_of(binary.plan.steps, [&](const Plan::Step &step) {
    return step.module < binary.modules.size();
  });
}

static bool usesOnly(const Expr &expr, size_t symbols) {
  return (!expr.isSymbol() || static_cast<size_t>(expr.value) < symbols) &&
         std::ranges::all_of(expr.operands,
                             [&](const Expr &part) { return usesOnly(part, symbols); });
}

static bool fits(const Parameter &parameter, const Signature &signature) {
  auto isKnown = [&](const Expr &extent) { return usesOnly(extent, signature.symbols.size()); };
  auto isTensor = [&](unsigned index) {
    return index < signature.parameters.size() && signature.parameters[index].isTensor();
  };
  return parameter.role <= Parameter::Role::Output &&
         static_cast<size_t>(parameter.type) < numElementTypes &&
         (!parameter.typeVariable || *parameter.typeVariable < signature.typeVariables.size()) &&
         parameter.shape.size() <= (parameter.isTensor() ? TensorView::maxRank : 0) &&
         (!parameter.isTensor() || !parameter.defaultValue) &&
         std::ranges::all_of(parameter.shape, isKnown) &&
         std::ranges::all_of(parameter.inPlaceInputs, isTensor);
}

bool isaac::isConsistent(const detail::ArchiveContents::Entry &entry) {
  const std::vector<Parameter> &parameters = entry.signature.parameters;
  auto isSound = [&](const Parameter &parameter) {
    return fits(parameter, entry.signature) &&
           std::ranges::all_of(entry.binaries, [&](const Binary &binary) {
             size_t strides = binary.problem.tensor(parameter.name).strides.size();
             return strides == 0 || strides == parameter.shape.size();
           });
  };
  auto isGiven = [](const Parameter &parameter) {
    return parameter.role != Parameter::Role::Output;
  };
  auto isOrdered = [&](const Signature::TypeDefault &fallback) {
    return fallback.variable < entry.signature.typeVariables.size() &&
           (!fallback.source || *fallback.source < fallback.variable) &&
           static_cast<size_t>(fallback.type) < numElementTypes;
  };
  return std::ranges::all_of(parameters, isSound) &&
         std::ranges::all_of(entry.signature.typeDefaults, isOrdered) &&
         std::ranges::is_partitioned(parameters, isGiven);
}
