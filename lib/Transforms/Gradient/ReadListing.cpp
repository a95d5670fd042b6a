#include "Frontend/Frontend.h"
#include "Frontend/Typing.h"
#include "Transforms/Gradient/Listing.h"
#include "Transforms/Gradient/Preimage.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::isaac::gradient {
namespace {

using enum ElementType;

/// Whether `term` is arithmetic on indices, extents and literals alone, which is done in `i64`.
bool isIndexArithmetic(Term term) {
  bool isPlain = !term->readsTensors;
  if (isPlain)
    visit(term, [&](Term part) {
      isPlain &= part->domain != Domain::Float && part->kind <= Node::Kind::Apply;
    });
  return isPlain;
}

/// An inlined kernel's extents and consts are cast to `i64`, which would hide them from the solver.
Term stripWidening(Term term) {
  bool widens = term->kind == Node::Kind::Cast && term->type->name == "i64" &&
                term->operands[0]->domain == Domain::Integer &&
                isIndexArithmetic(term->operands[0]);
  return widens ? term->operands[0] : term;
}

class Reader {
public:
  Reader(Algebra &algebra, GenericKernelOp kernel, const TypeBindings *bindings,
         DenseMap<Term, const TypeName *> *termTypes)
      : algebra(algebra), kernel(kernel), termTypes(termTypes) {
    if (bindings)
      typing.emplace(kernel, *bindings);
  }

  FailureOr<Listing> run() {
    if (typing && failed(typing->infer()))
      return failure();
    listing.name = kernel.getName();
    if (ArrayAttr variables = kernel.getTypeVariablesAttr())
      for (StringRef name : variables.getAsValueRange<StringAttr>())
        listing.typeVariables.push_back(types[name] = readTypeVariable(name.str()));
    // Extents are equated first, since that decides which reads are plainly in bounds.
    for (GenericRequireOp require : kernel.getOps<GenericRequireOp>()) {
      listing.requirements.push_back(readTerm(require.getCondition()));
      for (Term condition : splitConjunction(listing.requirements.back()))
        if (condition->is(Function::Eq))
          algebra.equateExtents(condition->operands[0], condition->operands[1]);
    }
    readParameters();
    for (Operation &op : *kernel.getBody()) {
      if (auto define = dyn_cast<GenericDefineOp>(op))
        readDefine(define);
      else if (auto scatter = dyn_cast<GenericScatterOp>(op))
        readScatter(scatter);
    }
    return std::move(listing);
  }

private:
  /// What `name` stands for under `bindings`, if the kernel allows those.
  std::optional<ElementType> probe(StringRef name, const TypeBindings &bindings) {
    ScopedDiagnosticHandler silence(kernel.getContext(), [](Diagnostic &) { return success(); });
    Typing trial(kernel, bindings);
    return succeeded(trial.infer()) ? trial.resolve(name) : std::nullopt;
  }

  const TypeName *readTypeVariable(const std::string &name) {
    TypeName type = typing ? *algebra.concreteType(*typing->resolve(name)) : TypeName();
    type.name = name;
    if (auto defaults = kernel->getAttrOfType<DictionaryAttr>(typeDefaultsAttributeName))
      if (auto fallback = defaults.getAs<StringAttr>(name))
        type.fallback = fallback;
    if (typing)
      return algebra.addType(std::move(type));
    auto allows = [&](ElementType given) { return probe(name, {{name, given}}).has_value(); };
    if (allows(C128))
      type.complexWhen = uint64_t{2} << listing.typeVariables.size() % 63;
    else if (!allows(F64))
      type.domain = allows(I64) ? Domain::Integer : Domain::Bool;
    return algebra.addType(std::move(type));
  }

  /// A type variable of an inlined kernel. Null if it is the type that something is computed in.
  const TypeName *readInlinedType(StringRef name) {
    if (typing)
      return algebra.concreteType(*typing->resolve(name));
    auto probeWith = [&](const TypeName *odd, ElementType usual) {
      TypeBindings bindings;
      for (const TypeName *variable : listing.typeVariables) {
        bool isFloating = variable->domain == Domain::Float;
        ElementType others = variable->domain == Domain::Bool ? Bool : I64;
        bindings[variable->name] =
            variable == odd ? (isFloating ? F16 : I16) : (isFloating ? usual : others);
      }
      return probe(name, bindings);
    };
    std::optional<ElementType> usual = probeWith(nullptr, F32);
    for (const TypeName *variable : listing.typeVariables)
      if (auto odd = probeWith(variable, F32); odd != usual && (odd == F16 || odd == I16))
        return variable;
    return usual && usual == probeWith(nullptr, F64) ? algebra.concreteType(*usual) : nullptr;
  }

  const TypeName *readType(StringRef name) {
    if (auto found = types.find(name); found != types.end())
      return found->second;
    std::optional<ElementType> type = ::isaac::parseElementType(name);
    return types[name] = type ? algebra.concreteType(*type) : readInlinedType(name);
  }

  void readParameters() {
    for (GenericParameterOp op : kernel.getOps<GenericParameterOp>()) {
      const TypeName *type = readType(op.getElementType());
      auto origin = isTensor(op) ? Tensor::Origin::Parameter : Tensor::Origin::Scalar;
      Tensor *tensor = tensors[op] = algebra.addTensor(
          {op.getName().str(), origin, algebra.indicesOver(readIntegers(op.getExtents())),
           type->domain, type->complexWhen, type});
      listing.parameters.push_back(
          {tensor->name, op.getRole(), tensor,
           op.getDefaultValue() ? readTerm(op.getDefaultValue()) : nullptr});
    }
    std::map<size_t, GenericSymbolOp> consts;
    for (GenericSymbolOp symbol : kernel.getOps<GenericSymbolOp>())
      if (symbol.getPosition())
        consts[*symbol.getPosition()] = symbol;
    for (auto [position, symbol] : consts) {
      IntegerAttr value = symbol.getDefaultValueAttr();
      listing.parameters.insert(listing.parameters.begin() +
                                    std::min(position, listing.parameters.size()),
                                {symbol.getName().str(), ParameterRole::Scalar, nullptr,
                                 value ? algebra.integer(value.getInt()) : nullptr});
    }
  }

  Terms readTerms(ValueRange values) {
    return llvm::map_to_vector<4>(values, [&](Value value) { return readTerm(value); });
  }

  /// Extents or subscripts.
  Terms readIntegers(ValueRange values) {
    return llvm::map_to_vector<4>(readTerms(values), stripWidening);
  }

  Term readApply(GenericApplyOp op) {
    Terms operands = readTerms(op.getArguments());
    Terms bare = llvm::map_to_vector<4>(operands, stripWidening);
    if (Term plain = algebra.apply(op.getFunction(), bare);
        bare != operands && isIndexArithmetic(plain))
      return plain->domain == Domain::Integer && plain->isUniform()
                 ? algebra.cast(algebra.concreteType(I64), plain)
                 : plain;
    return algebra.apply(op.getFunction(), operands);
  }

  /// Brings the indices of `block` into scope, and returns them.
  Terms open(Block *block, ValueRange extents) {
    Terms indices;
    for (auto [argument, extent] : llvm::zip(block->getArguments(), readIntegers(extents))) {
      scope.push_back(terms[argument] = algebra.index(extent, scope));
      indices.push_back(scope.back());
    }
    return indices;
  }

  void readDefine(GenericDefineOp define) {
    scope.clear();
    Terms indices = open(define.getBody(), define.getExtents());
    addStatement(define, indices, readTerm(define.getElement()));
  }

  void readScatter(GenericScatterOp scatter) {
    scope.clear();
    Terms points = open(scatter.getBody(), scatter.getExtents());
    Terms element = algebra.indicesOver(readIntegers(scatter.getShape()));
    Terms filter = scatter.getFilter() ? splitConjunction(readTerm(scatter.getFilter())) : Terms();
    Preimage from =
        findPreimage(algebra, points, filter, readIntegers(scatter.getSubscripts()), element);
    Terms conditions;
    for (auto [value, extent] : from.ranges)
      conditions.append(algebra.inRange(value, extent));
    conditions.append(from.conditions);

    Term counts = algebra.all(conditions), zero = algebra.integer(0);
    Term value = algebra.substitute(readTerm(scatter.getElement()), from.values);
    Term old = scatter.keepsOldValues() ? algebra.read(tensors.at(scatter.getTarget())) : zero;
    auto gather = [&](Term condition) {
      if (from.summed.empty())
        return algebra.where(condition, value, zero);
      return algebra.reduce(Reduction::Sum, from.summed, value, condition);
    };
    if (scatter.getUpdate() == Update::Add)
      return addStatement(scatter, element, algebra.add(old, gather(counts)));
    if (from.summed.empty())
      return addStatement(scatter, element, algebra.where(counts, value, old));

    Term order = zero;
    for (Term point : points)
      order =
          algebra.add(order == zero ? zero : algebra.apply(Function::Mul, {order, point->extent}),
                      from.values.at(point));
    Term latest = algebra.reduce(Reduction::Max, from.summed, order, counts);
    Tensor *last = algebra.define("last", Tensor::Origin::Statement, element, latest);
    last->type = algebra.concreteType(I64);
    listing.statements.push_back({last, latest});
    Term wins = algebra.apply(Function::Eq, {order, algebra.read(last)});
    Term isNamed = algebra.apply(Function::Ge, {algebra.read(last), zero});
    addStatement(scatter, element,
                 algebra.where(isNamed, gather(algebra.all({counts, wins})), old));
  }

  void addStatement(Operation *op, ArrayRef<Term> indices, Term body) {
    Value result = op->getResult(0);
    Tensor *target = tensors.lookup(getStatementTarget(op));
    Tensor *tensor = algebra.define(getTensorName(result), Tensor::Origin::Statement, indices,
                                    target ? algebra.cast(target->type, body) : body);
    if (typing && !tensor->type)
      tensor->type = algebra.concreteType(typing->getType(result));
    for (Parameter &parameter : listing.parameters)
      if (target && parameter.tensor == target && parameter.role == ParameterRole::Output)
        target = parameter.tensor = tensor;
    tensors[result] = tensor;
    listing.statements.push_back({tensor, body, target});
  }

  Term readTerm(Value value) {
    if (Term known = terms.lookup(value))
      return known;
    Term term = nullptr;
    if (std::optional<Scalar> literal = literals.fold(value)) {
      const auto *whole = std::get_if<int64_t>(&*literal);
      term = whole ? algebra.integer(*whole) : algebra.real(toDouble(*literal));
      if (const auto *truth = std::get_if<bool>(&*literal))
        term = algebra.truth(*truth);
    } else {
      term = readOp(value.getDefiningOp());
    }
    return terms[value] = term;
  }

  Term readOp(Operation *op) {
    auto readBits = [&](Node::Kind kind, StringRef format, Value operand) {
      const TypeName *type = isPackedFormat(format) ? nullptr : readType(format);
      StringRef other = isPackedFormat(format) ? format : "f32";
      return algebra.bits(kind, type ? StringRef(type->name) : other, readTerm(operand));
    };
    return TypeSwitch<Operation *, Term>(op)
        .Case([&](GenericSymbolOp symbol) { return algebra.symbol(symbol.getName()); })
        .Case([&](GenericParameterOp scalar) { return algebra.read(tensors.at(scalar)); })
        .Case([&](GenericApplyOp apply) { return readApply(apply); })
        .Case([&](GenericCastOp cast) {
          Term operand = readTerm(cast.getOperand());
          const TypeName *type = readType(cast.getElementType());
          if (!type && operand->domain != Domain::Float)
            return algebra.apply(Function::Mul, {operand, algebra.real(1)});
          return type ? algebra.cast(type, operand) : operand;
        })
        .Case([&](GenericFromBitsOp bits) {
          return readBits(Node::Kind::FromBits, bits.getFormat(), bits.getOperand());
        })
        .Case([&](GenericToBitsOp bits) {
          return readBits(Node::Kind::ToBits, bits.getFormat(), bits.getOperand());
        })
        .Case([&](GenericReadOp read) {
          return algebra.read(tensors.at(read.getTensor()), readIntegers(read.getSubscripts()));
        })
        .Case([&](GenericReduceOp reduce) { return readReduce(reduce); });
  }

  Term readReduce(GenericReduceOp op) {
    Term rank = op.getRank() ? readTerm(op.getRank()) : nullptr;
    Terms indices = open(op.getBody(), op.getExtents());
    Term term = readTerm(op.getTerm()),
         filter = op.getFilter() ? readTerm(op.getFilter()) : nullptr;
    scope.pop_back_n(indices.size());
    Term result = algebra.reduce(op.getKind(), indices, term, filter, rank);
    if (typing && termTypes)
      (*termTypes)[result] = algebra.concreteType(typing->getType(op));
    return result;
  }

  Algebra &algebra;
  GenericKernelOp kernel;
  DenseMap<Term, const TypeName *> *termTypes;
  std::optional<Typing> typing;
  LiteralFolder literals;
  Listing listing;
  llvm::StringMap<const TypeName *> types;
  DenseMap<Value, Tensor *> tensors;
  DenseMap<Value, Term> terms;
  Terms scope;
};

} // namespace

FailureOr<Listing> readListing(Algebra &algebra, GenericKernelOp kernel, const TypeBindings *types,
                               DenseMap<Term, const TypeName *> *termTypes) {
  return Reader(algebra, kernel, types, termTypes).run();
}

} // namespace mlir::isaac::gradient
