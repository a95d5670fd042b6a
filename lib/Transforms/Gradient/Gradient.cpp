// Puts the derived kernels together: their signatures, and which statements each has.
#include "Transforms/Gradient/Gradient.h"

#include "Frontend/Frontend.h"
#include "Transforms/Gradient/Flatten.h"
#include "Transforms/Gradient/Levels.h"
#include "Transforms/Gradient/Product.h"
#include "Transforms/Gradient/Reverse.h"
#include "Transforms/Gradient/Saving.h"
#include "Transforms/Specialize/Binding.h"
#include "llvm/ADT/StringSet.h"

namespace mlir::isaac {
namespace {

using namespace gradient;
using Origin = Tensor::Origin;
using Role = ParameterRole;

/// The tensors that `results` are computed from, then each of those, but none that is `given`.
std::vector<Tensor *> sortTensors(ArrayRef<Tensor *> results,
                                  const llvm::SetVector<Tensor *> &given = {}) {
  std::vector<Tensor *> order;
  DenseSet<Tensor *> opened(given.begin(), given.end());
  SmallVector<std::pair<Tensor *, bool>> pending;
  for (Tensor *result : llvm::reverse(results))
    pending.emplace_back(result, false);
  while (!pending.empty()) {
    auto [tensor, isReady] = pending.pop_back_val();
    if (isReady)
      order.push_back(tensor);
    if (isReady || !tensor->body || !opened.insert(tensor).second)
      continue;
    pending.emplace_back(tensor, true);
    llvm::SetVector<Tensor *> sources = findTensors(tensor->body);
    for (Tensor *source : llvm::reverse(sources))
      pending.emplace_back(source, false);
  }
  return order;
}

bool isBroadcast(Term term, ArrayRef<Term> scope) {
  return llvm::any_of(
      scope, [&](Term index) { return !term->uses(index) && !index->extent->isLiteral(1); });
}

/// Adds the symbols that a parameter's `extent` brings. A call can solve an argument's for them.
void addDeclared(Term extent, bool isSolved, llvm::StringSet<> &declared) {
  declared.insert(extent->name);
  if (isSolved && extent->kind == Node::Kind::Apply && extent->function <= Function::Mul)
    for (Term operand : extent->operands)
      addDeclared(operand, isSolved, declared);
}

/// The names of the symbols and types in terms.
struct Mentions {
  void add(Term term) {
    visit(term, [&](Term part) {
      names.insert(part->type ? part->type->name : part->name);
      if (part->kind == Node::Kind::Symbol)
        symbols.insert(part->name);
      addExtents(part->indices);
    });
  }

  void addExtents(ArrayRef<Term> indices) {
    for (Term index : indices)
      add(index->extent);
  }

  llvm::StringSet<> names;
  llvm::SetVector<StringRef> symbols;
};

class Derivation {
public:
  explicit Derivation(GenericKernelOp kernel) : kernel(kernel) {}

  LogicalResult derive(ArrayRef<std::string> inputNames, ArrayRef<std::string> resultNames,
                       const TypeBindings *types) {
    FailureOr<Listing> read = readListing(algebra, kernel, types, &termTypes);
    if (failed(read))
      return failure();
    forward = std::move(*read);
    for (const Parameter &parameter : forward.parameters)
      names.insert(parameter.name);
    for (const TypeName *variable : forward.typeVariables)
      names.insert(variable->name);
    for (GenericSymbolOp symbol : kernel.getOps<GenericSymbolOp>())
      names.insert(symbol.getName());
    if (failed(chooseInputs(inputNames)) || failed(chooseResults(resultNames)))
      return failure();

    flat = flatten(algebra, forward);
    for (auto [written, read] : flat.hoisted)
      if (!read->tensor->type)
        read->tensor->type = termTypes.lookup(written);
    Terms bodies = differentiate(algebra, flat.order, seeds, inputs);
    for (auto [input, name, body] : llvm::zip(inputs, gradientNames, bodies)) {
      bool mayBeComplex = (body->complexWhen & ~input->complexWhen) != 0 &&
                          (input->complexWhen & alwaysComplex) == 0;
      gradients.push_back(algebra.define(name, Origin::Derived, input->indices,
                                         mayBeComplex ? algebra.cast(input->type, body) : body));
      gradients.back()->type = input->type;
    }
    levels = introduceLevels(algebra, sortTensors(gradients));
    return success();
  }

  FailureOr<std::string> printWhole() {
    Listing listing{forward.name + "_grad", forward.typeVariables, {}, forward.requirements};
    for (Parameter parameter : forward.parameters) {
      parameter.role = parameter.role == Role::InOut ? Role::Input : parameter.role;
      if (parameter.role != Role::Output)
        listing.parameters.push_back(parameter);
    }
    addStatements(listing, {});
    addGradientParameters(listing);
    declareSymbols(listing);
    return print(listing);
  }

  FailureOr<std::pair<std::string, std::string>> printSplit(const SymbolValues &symbols) {
    std::vector<Tensor *> order = sortTensors(gradients);
    llvm::SetVector<Tensor *> saved =
        chooseSaved(forward, order, gradients, findCandidates(), symbols);
    Listing backward{forward.name + "_backward"}, first = forward;
    addStatements(backward, saved);
    DenseSet<Tensor *> read, sources;
    for (Tensor *tensor : order)
      sources.insert_range(findTensors(tensor->body));
    for (const Statement &statement : backward.statements)
      read.insert_range(findTensors(statement.body));

    first.name += "_forward";
    first.statements.clear();
    for (Parameter parameter : forward.parameters) {
      saved.remove(parameter.tensor);
      // Even old values that only the saved tensors need are kept, for the gradient's gradient.
      if (parameter.role == Role::InOut && sources.contains(parameter.tensor)) {
        Tensor *copy = algebra.addTensor(*parameter.tensor);
        parameter.name = claim("saved_" + parameter.name);
        first.statements.push_back({copy, algebra.read(parameter.tensor), copy});
        first.parameters.push_back({parameter.name, Role::Output, copy});
      }
      parameter.role = parameter.role == Role::Scalar ? Role::Scalar : Role::Input;
      if (read.contains(parameter.tensor))
        backward.parameters.push_back(parameter);
    }
    for (Tensor *tensor : llvm::reverse(saved)) {
      std::string name = claim("saved_" + tensor->name);
      first.parameters.push_back({name, Role::Output, tensor});
      backward.parameters.push_back({name, Role::Input, tensor});
    }
    addForwardStatements(first, saved);
    addGradientParameters(backward);
    keepWhatIsMentioned(backward);
    FailureOr<std::string> a = print(first), b = succeeded(a) ? print(backward) : a;
    if (failed(b))
      return failure();
    return std::pair(std::move(*a), std::move(*b));
  }

private:
  std::string claim(std::string wanted) {
    llvm::replace(wanted, '.', '_');
    std::string name = wanted;
    for (unsigned number = 2; !names.insert(name).second; ++number)
      name = wanted + "_" + std::to_string(number);
    return name;
  }

  static bool isFloating(const Parameter &parameter) {
    return parameter.tensor && parameter.tensor->domain == Domain::Float;
  }

  /// The parameters with these names, which must be floating and have one of the `roles`.
  FailureOr<SmallVector<const Parameter *>> findNamed(ArrayRef<std::string> wanted,
                                                      ArrayRef<Role> roles, StringRef what) {
    SmallVector<const Parameter *> found;
    for (const std::string &name : wanted) {
      auto parameter = llvm::find_if(forward.parameters, [&](auto &p) { return p.name == name; });
      if (parameter == forward.parameters.end() || !llvm::is_contained(roles, parameter->role))
        return error() << "has no " << what << " named '" << name << "'";
      if (!isFloating(*parameter))
        return error() << "has no gradient for '" << name << "', which isn't floating";
      if (llvm::is_contained(found, &*parameter))
        return error() << "is asked twice for the gradient of '" << name << "'";
      found.push_back(&*parameter);
    }
    return found;
  }

  InFlightDiagnostic error() { return emitError(kernel.getLoc()) << "'" << forward.name << "' "; }

  void addFloating(SmallVectorImpl<const Parameter *> &chosen, Role role) {
    for (const Parameter &parameter : forward.parameters)
      if (parameter.role == role && isFloating(parameter))
        chosen.push_back(&parameter);
  }

  LogicalResult chooseInputs(ArrayRef<std::string> wanted) {
    auto chosen = findNamed(wanted, {Role::Input, Role::InOut, Role::Scalar}, "parameter");
    if (failed(chosen))
      return failure();
    if (wanted.empty())
      addFloating(*chosen, Role::Input);
    if (chosen->empty())
      return error() << "has no floating input tensor";
    for (const Parameter *parameter : *chosen) {
      inputs.push_back(parameter->tensor);
      gradientNames.push_back(claim("grad_" + parameter->name));
    }
    return success();
  }

  /// An inout is only a buffer, unless it is an input too or there is no other result.
  LogicalResult chooseResults(ArrayRef<std::string> wanted) {
    auto chosen = findNamed(wanted, {Role::Output, Role::InOut}, "output or inout");
    if (failed(chosen))
      return failure();
    if (wanted.empty()) {
      addFloating(*chosen, Role::Output);
      bool hasOutputs = !chosen->empty();
      addFloating(*chosen, Role::InOut);
      llvm::erase_if(*chosen, [&](const Parameter *parameter) {
        return hasOutputs && parameter->role == Role::InOut &&
               !llvm::is_contained(inputs, parameter->tensor);
      });
    }
    if (chosen->empty())
      return error() << "has no floating output";
    for (const Parameter *parameter : *chosen) {
      Tensor gradient = *parameter->tensor;
      gradient.name =
          claim((parameter->role == Role::InOut ? "grad_new_" : "grad_") + parameter->name);
      gradient.origin = Origin::Parameter;
      gradient.body = nullptr;
      Tensor *result = llvm::find_if(forward.statements, [&](const Statement &statement) {
                         return statement.target == parameter->tensor;
                       })->tensor;
      gradient.indices = result->indices;
      seeds.push_back({result, algebra.addTensor(std::move(gradient))});
    }
    return success();
  }

  void addGradientParameters(Listing &listing) {
    for (Seed seed : seeds)
      listing.parameters.push_back({seed.gradient->name, Role::Input, seed.gradient});
    for (Tensor *gradient : gradients)
      listing.parameters.push_back({gradient->name, Role::Output, gradient});
  }

  /// A sum that only one statement reads goes back into that, if it is the user's or an output.
  void addStatements(Listing &listing, const llvm::SetVector<Tensor *> &given) {
    std::vector<Tensor *> order = sortTensors(gradients, given);
    DenseMap<Tensor *, unsigned> reads;
    for (Tensor *tensor : order)
      visit(tensor->body, [&](Term term) { ++reads[term->tensor]; });
    DenseSet<Tensor *> inlined;
    for (Tensor *tensor : order) {
      bool isOutput = llvm::is_contained(gradients, tensor);
      bool takesSums = (isOutput || tensor->origin == Origin::Statement) &&
                       !stripRounding(tensor->body)->isReduce();
      Term body = algebra.rewrite(tensor->body, [&](Term old, Term now) {
        Tensor *source = old->tensor;
        if (!takesSums || !source || !source->body || source->origin == Origin::Statement ||
            reads[source] != 1 || given.contains(source) || !old->isSafe ||
            !stripRounding(source->body)->isReduce() || isBroadcast(old, tensor->indices))
          return now;
        inlined.insert(source);
        return algebra.expand(now);
      });
      listing.statements.push_back({tensor, body, isOutput ? tensor : nullptr});
    }
    llvm::erase_if(listing.statements, [&](Statement &s) { return inlined.contains(s.tensor); });
    shareTerms(algebra, listing, /*isFlat=*/true);
    for (Statement &statement : listing.statements)
      statement.body = padReads(algebra, statement.body);
    llvm::append_range(listing.requirements, algebra.assumptions);
  }

  /// What the forward kernel can return with no other change.
  DenseSet<Tensor *> findCandidates() {
    DenseSet<Tensor *> candidates, overwritten;
    for (const Statement &statement : forward.statements)
      if (statement.target && statement.target != statement.tensor)
        overwritten.insert(statement.target);
      else
        candidates.insert(statement.tensor);
    for (auto [written, read] : flat.hoisted)
      if (read->tensor->type)
        candidates.insert(read->tensor);
    for (Tensor *level : levels)
      if (level->type && level->body->isSafe &&
          llvm::all_of(findTensors(level->body), [&](Tensor *source) {
            return source->body ? candidates.contains(source) : !overwritten.contains(source);
          }))
        candidates.insert(level);
    return candidates;
  }

  /// The statements stay as they were written, but for the reductions that must have names.
  void addForwardStatements(Listing &listing, const llvm::SetVector<Tensor *> &saved) {
    DenseSet<Tensor *> named(saved.begin(), saved.end());
    for (Tensor *level : levels)
      if (saved.contains(level))
        named.insert_range(findTensors(level->body));
    DenseSet<Tensor *> emitted;
    auto add = [&](Tensor *tensor, Term written, ArrayRef<Term> indices, Tensor *target) {
      Term body = algebra.rewrite(written, [&](Term old, Term now) {
        Term read = flat.hoisted.lookup(old);
        return read && emitted.contains(read->tensor) ? read : now;
      });
      listing.statements.push_back({tensor, algebra.substitute(body, indices, tensor->indices),
                                    saved.contains(tensor) ? tensor : target});
      emitted.insert(tensor);
    };
    DenseMap<Tensor *, std::pair<Term, Term>> sites;
    for (auto [written, read] : flat.hoisted)
      sites.try_emplace(read->tensor, written, read);
    const Statement *next = forward.statements.data();
    for (Tensor *tensor : flat.order) {
      if (tensor->origin == Origin::Statement) {
        add(tensor, next->body, tensor->indices, next->target);
        ++next;
      } else if (named.contains(tensor)) {
        auto [written, read] = sites.at(tensor);
        add(tensor, written, read->operands, nullptr);
      }
    }
    for (Tensor *level : levels)
      if (saved.contains(level))
        add(level, level->body, level->indices, nullptr);
    shareTerms(algebra, listing, /*isFlat=*/false);
  }

  static Mentions findMentions(const Listing &listing) {
    Mentions mentions;
    for (const Parameter &parameter : listing.parameters) {
      if (!parameter.tensor)
        continue;
      mentions.names.insert(parameter.tensor->type->name);
      mentions.addExtents(parameter.tensor->indices);
    }
    for (const Statement &statement : listing.statements) {
      mentions.addExtents(statement.tensor->indices);
      mentions.add(statement.body);
    }
    for (Term requirement : listing.requirements)
      mentions.add(requirement);
    return mentions;
  }

  /// A symbol that is no tensor's extent becomes a const.
  void declareSymbols(Listing &listing) {
    llvm::StringSet<> declared;
    for (const Parameter &parameter : listing.parameters) {
      declared.insert(parameter.name);
      for (Term index : parameter.tensor ? parameter.tensor->indices : Terms())
        addDeclared(index->extent, parameter.role != Role::Output, declared);
    }
    Mentions mentions = findMentions(listing);
    for (StringRef symbol : mentions.symbols) {
      auto own = llvm::find_if(forward.parameters, [&](auto &p) { return p.name == symbol; });
      bool isConst = own != forward.parameters.end();
      if (!declared.contains(symbol) ||
          (isConst && llvm::none_of(listing.parameters, [&](auto &p) { return p.name == symbol; })))
        listing.parameters.insert(listing.parameters.end() - gradients.size(),
                                  isConst ? *own : Parameter{symbol.str(), Role::Scalar, nullptr});
    }
  }

  /// Of the forward kernel's type variables, requirements and consts.
  void keepWhatIsMentioned(Listing &backward) {
    Mentions mentions = findMentions(backward);
    for (const TypeName *variable : llvm::reverse(forward.typeVariables)) {
      if (!mentions.names.contains(variable->name))
        continue;
      backward.typeVariables.insert(backward.typeVariables.begin(), variable);
      mentions.names.insert(stripWide(variable->fallback));
    }
    for (Term requirement : forward.requirements) {
      Mentions own;
      own.add(requirement);
      if (llvm::all_of(own.symbols, [&](StringRef name) { return mentions.names.contains(name); }))
        backward.requirements.push_back(requirement);
    }
    declareSymbols(backward);
  }

  FailureOr<std::string> print(const Listing &listing) {
    return printListing(listing, kernel.getLoc());
  }

  GenericKernelOp kernel;
  Algebra algebra;
  Listing forward;
  FlatKernel flat;
  DenseMap<Term, const TypeName *> termTypes;
  /// Those of the signatures.
  llvm::StringSet<> names;
  std::vector<Tensor *> inputs, gradients;
  std::vector<std::string> gradientNames;
  std::vector<Seed> seeds;
  llvm::SetVector<Tensor *> levels;
};

} // namespace

FailureOr<std::string> exportSource(GenericKernelOp kernel) {
  Algebra algebra;
  FailureOr<Listing> listing = readListing(algebra, kernel);
  if (failed(listing))
    return failure();
  shareTerms(algebra, *listing, /*isFlat=*/false);
  return printListing(*listing, kernel.getLoc());
}

FailureOr<bool> hasProducts(GenericKernelOp kernel) {
  Algebra algebra;
  FailureOr<Listing> listing = readListing(algebra, kernel);
  if (failed(listing))
    return failure();
  return llvm::any_of(flatten(algebra, *listing).order, [](Tensor *tensor) {
    return !findContracted(stripRounding(tensor->body), tensor->indices).empty();
  });
}

FailureOr<std::string> deriveGradient(GenericKernelOp kernel, ArrayRef<std::string> inputs,
                                      ArrayRef<std::string> results) {
  Derivation derivation(kernel);
  if (failed(derivation.derive(inputs, results, nullptr)))
    return failure();
  return derivation.printWhole();
}

FailureOr<std::pair<std::string, std::string>>
deriveSplitGradient(GenericKernelOp kernel, ArrayRef<std::string> inputs,
                    ArrayRef<std::string> results, const ::isaac::Problem &problem) {
  FailureOr<::isaac::Signature> signature = readSignature(kernel);
  if (failed(signature))
    return failure();
  auto values = bindProblem(kernel.getLoc(), *signature, problem);
  Derivation derivation(kernel);
  if (failed(values) || failed(derivation.derive(inputs, results, &problem.types)))
    return failure();
  SymbolValues symbols;
  for (auto [symbol, value] : llvm::zip(signature->symbols, *values))
    symbols[symbol.name] = value.max;
  return derivation.printSplit(symbols);
}

} // namespace mlir::isaac
