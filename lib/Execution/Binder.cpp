#include "Execution/Binder.h"

#include <algorithm>
#include <new>
#include <sstream>

using namespace isaac;
using Role = Signature::Parameter::Role;

static std::string quote(std::string_view name) { return "'" + std::string(name) + "'"; }

static ParameterInfo describe(const Signature &signature, const Signature::Parameter &parameter,
                              std::span<const std::string> symbolNames) {
  using Kind = ParameterInfo::Kind;
  constexpr std::array kinds = {Kind::Input, Kind::InOut, Kind::Scalar, Kind::Output};
  ParameterInfo info = {parameter.name,
                        kinds[static_cast<size_t>(parameter.role)],
                        parameter.typeVariable ? signature.typeVariables[*parameter.typeVariable]
                                               : std::string(nameOf(parameter.type)),
                        {},
                        parameter.defaultValue};
  for (const Expr &extent : parameter.shape)
    info.shape.push_back(extent.str(symbolNames));
  return info;
}

/// Refuses a signature past the limits, and sorts what calls search in.
static Signature prepare(Signature signature) {
  if (std::max({signature.parameters.size(), signature.symbols.size(),
                signature.typeVariables.size()}) > Binding::maxParameters)
    throw CompileError(signature.name + ": a kernel may have at most " +
                       std::to_string(Binding::maxParameters) +
                       " parameters and outputs, and as many extents and type variables");
  for (Signature::Parameter &parameter : signature.parameters)
    std::ranges::sort(parameter.inPlaceInputs);
  return signature;
}

Binder::Binder(Signature kernel) : signature(prepare(std::move(kernel))) {
  description.name = signature.name;
  description.typeVariables = signature.typeVariables;
  std::vector<unsigned> consts;
  for (const Signature::Symbol &symbol : signature.symbols) {
    if (symbol.isConst)
      consts.push_back(symbolNames.size());
    symbolNames.push_back(symbol.name);
  }

  std::ranges::sort(consts, std::greater(),
                    [&](unsigned i) { return signature.symbols[i].position; });
  auto addConsts = [&](bool all) {
    for (; !consts.empty(); consts.pop_back()) {
      const Signature::Symbol &symbol = signature.symbols[consts.back()];
      if (!all && symbol.position > targets.size())
        return;
      targets.push_back({Target::Kind::Symbol, consts.back(), symbol.name});
      description.parameters.push_back(
          {symbol.name, ParameterInfo::Kind::Const, "i64", {}, symbol.defaultValue});
    }
  };
  for (unsigned i = 0; i < signature.parameters.size(); ++i) {
    const Signature::Parameter &parameter = signature.parameters[i];
    addConsts(/*all=*/false);
    bool isOutput = parameter.role == Role::Output;
    (isOutput ? description.outputs : description.parameters)
        .push_back(describe(signature, parameter, symbolNames));
    if (!isOutput)
      targets.push_back({Target::Kind::Parameter, i, parameter.name});
    if (parameter.isWritten())
      writtenParameters.push_back(i);
  }
  addConsts(/*all=*/true);
  for (unsigned i = 0; i < signature.symbols.size(); ++i) {
    if (signature.symbols[i].isConst)
      continue;
    targets.push_back({Target::Kind::Symbol, i, signature.symbols[i].name});
    description.extents.push_back(symbolNames[i]);
  }
  for (unsigned i = 0; i < signature.typeVariables.size(); ++i)
    targets.push_back({Target::Kind::TypeVariable, i, signature.typeVariables[i]});
  for (unsigned i = 0; i < targets.size(); ++i)
    targetsByName.emplace(targets[i].name, i);
}

void Binder::measure(unsigned parameter, Binding &binding) const {
  Binding::Slot &slot = binding.slots[parameter];
  std::optional<Footprint> footprint = footprintOf(*slot.view);
  if (!footprint)
    fail(quote(signature.parameters[parameter].name) + ", of shape " +
         formatShape(slot.view->extents()) + ", is too large for any memory");
  slot.footprint = *footprint;
  slot.overwrittenBy = slot.nextSameView = Binding::none;
  binding.addresses[parameter] = slot.view->data;
}

void Binder::fail(const std::string &message) const {
  throw ArgumentError(signature.name + ": " + message);
}

/// The state of one `bind`.
class Binder::Call {
public:
  Call(const Binder &binder, Binding &binding)
      : binder(binder), signature(binder.signature), binding(binding),
        flags(binding.size() + (2 * (binding.symbolValues.size() + binding.types.size()))),
        scalars(binding.size()) {
    std::fill_n(flags.data(), flags.size(), false);
  }

  void takeArguments(List<Argument> arguments) {
    size_t position = 0;
    for (const Argument &argument : arguments) {
      if (!argument.name.empty()) {
        auto target = binder.targetsByName.find(argument.name);
        if (target == binder.targetsByName.end())
          binder.fail("there is no parameter " + quote(argument.name));
        take(binder.targets[target->second], argument);
      } else if (position < binder.description.parameters.size()) {
        take(binder.targets[position++], argument);
      } else {
        binder.fail("takes at most " + std::to_string(position) +
                    " arguments by position, and outputs go apart from them");
      }
    }
  }

  void takeOutputs(List<TensorView> outputs) {
    if (!outputs.empty() && outputs.size() != binder.description.outputs.size())
      binder.fail("has " + std::to_string(binder.description.outputs.size()) + " outputs, but " +
                  std::to_string(outputs.size()) + " were given");
    for (unsigned i = 0; i < outputs.size(); ++i)
      takeTensor(binder.firstOutput() + i, outputs[i]);
  }

  void finish(Missing allowed) {
    for (unsigned i = 0; i < binder.firstOutput() && allowed == Missing::Outputs; ++i)
      if (!given[i] && !signature.parameters[i].defaultValue)
        binder.fail("the argument " + quote(signature.parameters[i].name) + " is missing");
    finishSymbols();
    for (const Check &requirement : signature.requirements)
      if (!evaluate(requirement.condition, requirement.message))
        binder.fail("requires " + requirement.message + valuesIn(requirement.condition));
    for (unsigned i = 0; i < binding.size(); ++i) {
      if (!signature.parameters[i].isTensor())
        finishScalar(i);
      else if (given[i])
        finishTensor(i);
      else
        describeTensor(i);
    }
  }

private:
  void take(const Target &target, const Argument &argument) {
    auto expect = [&]<typename T>(const T *value, const char *what) -> const T & {
      if (!value)
        binder.fail(quote(target.name) + " must be " + what);
      return *value;
    };
    auto claim = [&](bool *set) {
      if (set[target.index])
        binder.fail(quote(target.name) + " is given twice");
      set[target.index] = true;
    };
    const auto *number = std::get_if<Scalar>(&argument.value);
    if (target.kind == Target::Kind::TypeVariable) {
      claim(namedTypes);
      bindType(target.index, expect(std::get_if<ElementType>(&argument.value), "an element type"),
               target.name);
    } else if (target.kind == Target::Kind::Symbol) {
      claim(namedSymbols);
      int64_t value = expect(std::get_if<int64_t>(number), "an integer");
      if (value < 0 && !signature.symbols[target.index].isConst)
        binder.fail("the extent " + quote(target.name) + " is negative");
      // A tensor that disagrees is found when its shape is checked.
      binding.symbolValues[target.index] = value;
      boundSymbols[target.index] = true;
    } else if (claim(given); signature.parameters[target.index].isTensor()) {
      takeTensor(target.index, expect(std::get_if<TensorView>(&argument.value), "a tensor"));
    } else {
      scalars[target.index] = &expect(number, "a number");
    }
  }

  void bindType(unsigned variable, ElementType type, std::string_view source) {
    if (boundTypes[variable] && binding.types[variable] != type)
      binder.fail(quote(source) + " is " + std::string(nameOf(type)) + ", but " +
                  signature.typeVariables[variable] + " is already " +
                  std::string(nameOf(binding.types[variable])));
    binding.types[variable] = type;
    boundTypes[variable] = true;
  }

  void takeTensor(unsigned index, const TensorView &view) {
    const Signature::Parameter &parameter = signature.parameters[index];
    given[index] = true;
    binding.slots[index].view = &view;
    if (view.rank != parameter.shape.size())
      binder.fail(quote(parameter.name) + " has " + std::to_string(view.rank) +
                  " dimensions, but is declared with " + std::to_string(parameter.shape.size()));
    if (parameter.typeVariable)
      bindType(*parameter.typeVariable, view.type, parameter.name);
    else if (view.type != parameter.type)
      binder.fail(quote(parameter.name) + " is " + std::string(nameOf(view.type)) +
                  ", but is declared " + std::string(nameOf(parameter.type)));

    for (unsigned i = 0; i < view.rank; ++i) {
      if (view.shape[i] < 0)
        binder.fail(quote(parameter.name) + " has the negative shape " +
                    formatShape(view.extents()));
      const Expr &extent = parameter.shape[i];
      if (extent.isSymbol() && !boundSymbols[extent.value] &&
          !signature.symbols[extent.value].isConst) {
        binding.symbolValues[extent.value] = view.shape[i];
        boundSymbols[extent.value] = true;
      }
    }
  }

  unsigned countUnknowns(const Expr &expr) const {
    unsigned count = expr.isSymbol() && !boundSymbols[expr.value] ? 1 : 0;
    for (const Expr &operand : expr.operands)
      count += countUnknowns(operand);
    return count;
  }

  /// Binds the one unknown of `expr`, if it can be isolated, so that `expr` comes nearest to
  /// `value`. A tensor that then disagrees is found when its shape is checked.
  bool solve(const Expr &expr, int64_t value, std::string_view where) {
    using enum Expr::Kind;
    if (expr.isSymbol()) {
      binding.symbolValues[expr.value] = std::max<int64_t>(value, 0);
      return boundSymbols[expr.value] = true;
    }
    if (expr.kind != Add && expr.kind != Sub && expr.kind != Mul)
      return false;
    bool isLeft = countUnknowns(expr.operands[0]) == 1;
    int64_t other = evaluate(expr.operands[isLeft ? 1 : 0], where);
    bool fails = false;
    if (expr.kind == Mul) {
      fails = other == 0 || value == INT64_MIN;
      value = fails ? 0 : value / other;
    } else if (expr.kind == Add) {
      fails = __builtin_sub_overflow(value, other, &value);
    } else {
      fails = isLeft ? __builtin_add_overflow(other, value, &value)
                     : __builtin_sub_overflow(other, value, &value);
    }
    return !fails && solve(expr.operands[isLeft ? 0 : 1], value, where);
  }

  /// Returns whether any was found.
  bool solveExtents() {
    bool found = false;
    for (unsigned i = 0; i < binding.size(); ++i) {
      const Signature::Parameter &parameter = signature.parameters[i];
      for (size_t d = 0; d < parameter.shape.size() && given[i]; ++d)
        if (countUnknowns(parameter.shape[d]) == 1)
          found |= solve(parameter.shape[d], binding.slots[i].view->shape[d], parameter.name);
    }
    return found;
  }

  void finishSymbols() {
    for (unsigned i = 0; i < signature.symbols.size(); ++i) {
      const Signature::Symbol &symbol = signature.symbols[i];
      if (boundSymbols[i] || !symbol.isConst)
        continue;
      if (!symbol.defaultValue)
        binder.fail("the const " + quote(symbol.name) + " has no value");
      binding.symbolValues[i] = *symbol.defaultValue;
      boundSymbols[i] = true;
    }
    for (unsigned i = 0; i < signature.symbols.size(); ++i)
      while (!boundSymbols[i])
        if (!solveExtents())
          binder.fail("the extent " + quote(signature.symbols[i].name) + " has no value");

    for (auto [variable, source, fixed, isWide] : signature.typeDefaults) {
      if (boundTypes[variable] || (source && !boundTypes[*source]))
        continue;
      ElementType type = source ? binding.types[*source] : fixed;
      bindType(variable, isWide ? getComputingType(type) : type, {});
    }
    for (unsigned i = 0; i < signature.typeVariables.size(); ++i)
      if (!boundTypes[i])
        binder.fail("the type variable " + quote(signature.typeVariables[i]) + " has no value");
  }

  void finishScalar(unsigned index) {
    const Signature::Parameter &parameter = signature.parameters[index];
    Binding::Slot &slot = binding.slots[index];
    slot.view = nullptr;
    slot.scalar = {};
    binding.addresses[index] = slot.scalar.data();
    const Scalar *fallback = parameter.defaultValue ? &*parameter.defaultValue : nullptr;
    const Scalar *value = given[index] ? scalars[index] : fallback;
    ElementType type = binding.typeOf(parameter);
    if (!value || storeElement(*value, type, slot.scalar.data()))
      return;
    std::ostringstream text;
    std::visit([&](auto number) { text << std::showpoint << number; }, *value);
    binder.fail(quote(parameter.name) + " is declared " + std::string(nameOf(type)) +
                ", which can't hold " + text.str());
  }

  void finishTensor(unsigned index) {
    const Signature::Parameter &parameter = signature.parameters[index];
    const TensorView &view = *binding.slots[index].view;
    for (unsigned i = 0; i < view.rank; ++i) {
      const Expr &extent = parameter.shape[i];
      int64_t expected = evaluate(extent, parameter.name);
      if (expected == view.shape[i])
        continue;
      std::string why = extent.isConstant() ? "" : extent.str(binder.symbolNames) + " = ";
      binder.fail(quote(parameter.name) + " has the shape " + formatShape(view.extents()) +
                  ", but its dimension " + std::to_string(i) + " must be " + why +
                  std::to_string(expected));
    }
    binder.measure(index, binding);
  }

  void describeTensor(unsigned index) {
    const Signature::Parameter &parameter = signature.parameters[index];
    Binding::Slot &slot = binding.slots[index];
    TensorView &view = *new (&slot.ownView) TensorView;
    slot.view = &view;
    view.type = binding.typeOf(parameter);
    view.rank = parameter.shape.size();
    for (unsigned i = 0; i < view.rank; ++i) {
      const Expr &extent = parameter.shape[i];
      view.shape[i] = evaluate(extent, parameter.name);
      if (view.shape[i] < 0)
        binder.fail(quote(parameter.name) + " would have the negative extent " +
                    extent.str(binder.symbolNames) + " = " + std::to_string(view.shape[i]) +
                    valuesIn(extent));
    }
    setDenseStrides(view);
    binder.measure(index, binding);
  }

  int64_t evaluate(const Expr &expr, std::string_view where) const {
    if (expr.isSymbol())
      return binding.symbolValues[expr.value];
    try {
      return expr.evaluate(binding.symbols());
    } catch (const ArgumentError &error) {
      binder.fail("in " + quote(where) + ", " + error.what() + valuesIn(expr));
    }
  }

  /// As in ` (M = 3, K = 5)`.
  std::string valuesIn(const Expr &expr) const {
    std::string text;
    for (unsigned i = 0; i < signature.symbols.size(); ++i)
      if (expr.uses(i))
        text += (text.empty() ? " (" : ", ") + binder.symbolNames[i] + " = " +
                std::to_string(binding.symbolValues[i]);
    return text.empty() ? text : text + ")";
  }

  const Binder &binder;
  const Signature &signature;
  Binding &binding;
  SmallArray<bool, size_t{5} * Binding::fewParameters> flags;
  bool *const given = flags.data();
  bool *const namedSymbols = given + binding.size();
  bool *const boundSymbols = namedSymbols + binding.symbolValues.size();
  bool *const namedTypes = boundSymbols + binding.symbolValues.size();
  bool *const boundTypes = namedTypes + binding.types.size();
  /// Valid where `given` is set.
  SmallArray<const Scalar *, Binding::fewParameters> scalars;
};

void Binder::bind(List<Argument> arguments, List<TensorView> outputs, Binding &binding,
                  Missing allowed) const {
  Call call(*this, binding);
  call.takeArguments(arguments);
  call.takeOutputs(outputs);
  call.finish(allowed);
}

void Binder::bindAllocated(unsigned parameter, const TensorView &view, Binding &binding) const {
  TensorView &wanted = binding.slots[parameter].ownView;
  if (view.type != wanted.type || view.rank != wanted.rank ||
      !std::ranges::equal(view.extents(), wanted.extents()))
    fail("the tensor allocated for " + quote(signature.parameters[parameter].name) + " must be " +
         std::string(nameOf(wanted.type)) + formatShape(wanted.extents()));
  wanted = view;
  measure(parameter, binding);
}
