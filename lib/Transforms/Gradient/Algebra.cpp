#include "Transforms/Gradient/Algebra.h"

namespace mlir::isaac::gradient {

using enum Function;
using Kind = Node::Kind;

static Domain findDomain(Function function, ArrayRef<Term> operands) {
  if (isComparison(function) || llvm::is_contained({And, Or, Not, IsNan}, function))
    return Domain::Bool;
  bool keepsIntegers = llvm::is_contained({Abs, Relu, Real, Imag, Conj}, function);
  if (function == Div || function == Random || (function >= Atan2 && !keepsIntegers))
    return Domain::Float;
  bool keepsBools = llvm::is_contained({BitAnd, BitOr, BitXor, Where, Pad}, function);
  Domain domain = keepsBools ? Domain::Bool : Domain::Integer;
  for (Term operand : operands)
    domain = std::max(domain, operand->domain);
  return domain;
}

static Domain findDomain(Reduction kind, Term term) {
  using enum Reduction;
  if (kind == Any || kind == All)
    return Domain::Bool;
  if (kind == ArgMax || kind == ArgMin || kind == ArgTop)
    return Domain::Integer;
  return kind == Mean || kind == LogSumExp ? Domain::Float
                                           : std::max(Domain::Integer, term->domain);
}

static bool isNatural(Term value) {
  return value->isIndex() || (value->isLiteral() && value->real >= 0);
}

bool Algebra::isBelow(Term value, Term extent) const {
  if (value->isIndex())
    return isSameExtent(value->extent, extent);
  return value->isLiteral() && extent->isLiteral() && value->real < extent->real;
}

void Algebra::describe(Node &node) const {
  constexpr uint64_t hugeSize = uint64_t{1} << 40;
  for (auto [place, operand] : llvm::enumerate(node.operands)) {
    for (Term index : operand->freeIndices)
      if (!node.uses(index) && (place == 2 || !llvm::is_contained(node.indices, index)))
        node.freeIndices.push_back(index);
    node.complexWhen |= operand->complexWhen;
    node.size = std::min(hugeSize, node.size + (operand->isIndex() ? 0 : operand->size));
    node.height = std::max(node.height, operand->height + 1);
    node.readsTensors |= operand->readsTensors;
    node.isSafe &= operand->isSafe;
  }
  if (node.kind == Kind::Cast)
    node.complexWhen = node.type->complexWhen;
  if (node.is(Complex))
    node.complexWhen = alwaysComplex;
  if (node.domain != Domain::Float || node.is(Abs) || node.is(Real) || node.is(Imag))
    node.complexWhen = 0;
  node.isSafe &= !node.is(Checked);
  if (!node.isRead())
    return;
  node.complexWhen = node.tensor->complexWhen;
  node.readsTensors = node.tensor->origin != Tensor::Origin::Scalar;
  for (auto [subscript, index] : llvm::zip(node.operands, node.tensor->indices))
    node.isSafe &= isNatural(subscript) && isBelow(subscript, index->extent);
}

Term Algebra::intern(Node node) {
  llvm::FoldingSetNodeID key;
  key.AddInteger(llvm::to_underlying(node.kind) << 8 | llvm::to_underlying(node.domain));
  key.AddInteger(llvm::to_underlying(node.function) << 8 | llvm::to_underlying(node.reduction));
  key.AddInteger(node.integer);
  key.AddInteger(llvm::bit_cast<uint64_t>(node.real));
  key.AddString(node.name);
  key.AddPointer(node.type);
  key.AddPointer(node.tensor);
  key.AddPointer(node.extent);
  for (Term part : llvm::concat<Term>(node.operands, node.indices))
    key.AddPointer(part);
  auto [entry, isNew] = nodes.try_emplace(std::move(key), std::move(node));
  Node &kept = entry->second;
  if (isNew) {
    kept.id = nodes.size();
    describe(kept);
    if (kept.isIndex())
      kept.freeIndices.push_back(&kept);
  }
  return &kept;
}

Term Algebra::truth(bool value) {
  return intern({.kind = Kind::Literal, .domain = Domain::Bool, .real = value ? 1.0 : 0.0});
}

Term Algebra::integer(int64_t value) {
  return intern({.kind = Kind::Literal, .integer = value, .real = static_cast<double>(value)});
}

Term Algebra::real(double value) {
  return intern({.kind = Kind::Literal, .domain = Domain::Float, .real = value});
}

Term Algebra::symbol(StringRef name) { return intern({.kind = Kind::Symbol, .name = name}); }

Term Algebra::apply(Function function, ArrayRef<Term> operands) {
  return intern({.kind = Kind::Apply,
                 .domain = findDomain(function, operands),
                 .function = function,
                 .operands = Terms(operands)});
}

Term Algebra::cast(const TypeName *type, Term operand) {
  if (operand->kind == Kind::Cast && operand->type == type)
    return operand;
  return intern({.kind = Kind::Cast, .domain = type->domain, .type = type, .operands = {operand}});
}

Term Algebra::bits(Kind kind, StringRef format, Term operand) {
  std::optional<ElementType> type = ::isaac::parseElementType(format);
  bool isFloating = kind == Kind::FromBits && (!type || isFloat(*type));
  return intern({.kind = kind,
                 .domain = isFloating ? Domain::Float : Domain::Integer,
                 .name = format,
                 .operands = {operand}});
}

Term Algebra::read(Tensor *tensor, ArrayRef<Term> subscripts) {
  return intern({.kind = Kind::Read,
                 .domain = tensor->domain,
                 .tensor = tensor,
                 .operands = Terms(subscripts)});
}

Term Algebra::reduce(Reduction kind, ArrayRef<Term> indices, Term term, Term filter, Term rank) {
  return intern({.kind = Kind::Reduce,
                 .domain = findDomain(kind, term),
                 .reduction = kind,
                 .operands = {term, filter ? filter : truth(true), rank ? rank : integer(0)},
                 .indices = Terms(indices)});
}

Term Algebra::withOperands(Term term, ArrayRef<Term> operands) {
  if (llvm::equal(term->operands, operands))
    return term;
  switch (term->kind) {
  case Kind::Apply:
    return apply(term->function, operands);
  case Kind::Cast:
    return cast(term->type, operands[0]);
  case Kind::Read:
    return read(term->tensor, operands);
  case Kind::Reduce:
    return reduce(term->reduction, term->indices, operands[0], operands[1], operands[2]);
  default:
    return bits(term->kind, term->name, operands[0]);
  }
}

Term Algebra::index(Term extent, ArrayRef<Term> taken) {
  for (int64_t place = 0;; ++place)
    if (Term found = intern({.kind = Kind::Index, .integer = place, .extent = extent});
        !llvm::is_contained(taken, found))
      return found;
}

Term Algebra::freshIndex(Term extent) {
  return intern({.kind = Kind::Index, .integer = --freshIndices, .extent = extent});
}

Terms Algebra::indicesOver(ArrayRef<Term> extents) {
  Terms indices;
  for (Term extent : extents)
    indices.push_back(index(extent, indices));
  return indices;
}

Term Algebra::add(Term a, Term b) {
  if (a->isLiteral(0) || b->isLiteral(0))
    return a->isLiteral(0) ? b : a;
  if (b->is(Neg))
    return apply(Sub, {a, b->operands[0]});
  return a->is(Neg) ? apply(Sub, {b, a->operands[0]}) : apply(Add, {a, b});
}

Term Algebra::where(Term condition, Term a, Term b) {
  if (condition->isLiteral())
    return condition->isLiteral(1) ? a : b;
  return apply(Where, {condition, a, b});
}

Term Algebra::negation(Term condition) {
  if (condition->isLiteral())
    return truth(condition->isLiteral(0));
  return condition->is(Not) ? condition->operands[0] : apply(Not, condition);
}

Term Algebra::all(ArrayRef<Term> conditions) {
  Term result = nullptr;
  for (Term condition : llvm::SetVector<Term>(conditions.begin(), conditions.end()))
    if (!condition->isLiteral(1))
      result = result ? apply(And, {result, condition}) : condition;
  return result ? result : truth(true);
}

Terms Algebra::inRange(Term value, Term extent) {
  Terms conditions;
  if (!isNatural(value) && !(value->is(Mod) && value->operands[1] == extent))
    conditions.push_back(apply(Le, {integer(0), value}));
  if (!isBelow(value, extent))
    conditions.push_back(apply(Lt, {value, extent}));
  return conditions;
}

namespace {

class Substituter {
public:
  Substituter(Algebra &algebra, const Substitution &values) : algebra(algebra), values(values) {}

  Term run(Term term) {
    if (llvm::none_of(term->freeIndices, [&](Term index) { return values.contains(index); }))
      return term;
    if (term->isIndex())
      return values.lookup(term);
    if (Term found = known.lookup(term))
      return found;
    Term result = term->isReduce() ? runOnReduce(term) : runOnOperands(term);
    return known[term] = result;
  }

private:
  Term runOnOperands(Term term) {
    return algebra.withOperands(
        term, llvm::map_to_vector<4>(term->operands, [&](Term operand) { return run(operand); }));
  }

  /// Renames the indices that would capture one that is brought in.
  Term runOnReduce(Term term) {
    Substitution inner;
    Terms taken, indices;
    for (Term index : term->freeIndices)
      taken.append((inner[index] = run(index))->freeIndices);
    Terms avoided = taken;
    avoided.append(term->indices);
    for (Term index : term->indices) {
      bool captures = llvm::is_contained(taken, index);
      indices.push_back(inner[index] = captures ? algebra.index(index->extent, avoided) : index);
      avoided.push_back(indices.back());
    }
    Substituter inside(algebra, inner);
    Term value = inside.run(term->operands[0]), filter = inside.run(term->operands[1]);
    return algebra.reduce(term->reduction, indices, value, filter, run(term->operands[2]));
  }

  Algebra &algebra;
  const Substitution &values;
  DenseMap<Term, Term> known;
};

} // namespace

Term Algebra::substitute(Term term, const Substitution &values) {
  return Substituter(*this, values).run(term);
}

Term Algebra::substitute(Term term, ArrayRef<Term> indices, ArrayRef<Term> values) {
  Substitution changed;
  for (auto [index, value] : llvm::zip_equal(indices, values))
    if (index != value)
      changed[index] = value;
  return substitute(term, changed);
}

Term Algebra::rewrite(Term term, function_ref<Term(Term, Term)> change) {
  DenseMap<Term, Term> results;
  visit(term, [&](Term old) {
    Terms operands =
        llvm::map_to_vector<4>(old->operands, [&](Term operand) { return results.at(operand); });
    Term now = change(old, withOperands(old, operands));
    results[old] = now;
  });
  return results.at(term);
}

const TypeName *Algebra::concreteType(ElementType type) {
  const TypeName *&kept = concreteTypes[type];
  Domain domain = isInteger(type) ? Domain::Integer : Domain::Float;
  if (!kept)
    kept =
        addType({std::string(nameOf(type)), type, type == ElementType::Bool ? Domain::Bool : domain,
                 isComplex(type) ? alwaysComplex : 0});
  return kept;
}

Tensor *Algebra::define(const Twine &name, Tensor::Origin origin, ArrayRef<Term> indices,
                        Term body) {
  return addTensor({name.str(), origin, Terms(indices), body->domain, body->complexWhen,
                    body->kind == Kind::Cast ? body->type : nullptr, body});
}

Term Algebra::bind(const Twine &name, Term term, ArrayRef<Term> scope, Tensor::Origin origin) {
  Terms subscripts, indices;
  for (Term old : llvm::concat<const Term>(scope, term->freeIndices)) {
    if (!term->uses(old) || llvm::is_contained(subscripts, old))
      continue;
    subscripts.push_back(old);
    indices.push_back(index(old->extent, indices));
  }
  Term body = substitute(term, subscripts, indices);
  Tensor *&tensor = bound[body];
  if (!tensor)
    tensor = define(name, origin, indices, body);
  // An earlier caller may have had the indices in another order.
  Terms ordered = llvm::map_to_vector<4>(tensor->indices, [&](Term own) {
    return subscripts[llvm::find(indices, own) - indices.begin()];
  });
  return read(tensor, ordered);
}

static void visitNew(Term term, DenseSet<Term> &seen, function_ref<void(Term)> visitor) {
  if (!seen.insert(term).second)
    return;
  for (Term operand : term->operands)
    visitNew(operand, seen, visitor);
  visitor(term);
}

void visit(Term term, function_ref<void(Term)> visitor) {
  DenseSet<Term> seen;
  visitNew(term, seen, visitor);
}

llvm::SetVector<Tensor *> findTensors(Term term) {
  llvm::SetVector<Tensor *> tensors;
  visit(term, [&](Term part) {
    if (part->isRead())
      tensors.insert(part->tensor);
  });
  return tensors;
}

Terms splitConjunction(Term condition) {
  Terms conditions, pending{condition};
  for (DenseSet<Term> seen; !pending.empty();) {
    Term next = pending.pop_back_val();
    if (!seen.insert(next).second || next->isLiteral(1))
      continue;
    if (next->is(And))
      pending.append({next->operands[1], next->operands[0]});
    else
      conditions.push_back(next);
  }
  return conditions;
}

Term stripRounding(Term term) {
  while ((term->kind == Kind::Cast || term->is(Tf32)) && term->domain == Domain::Float &&
         term->operands[0]->domain == Domain::Float &&
         (term->operands[0]->complexWhen & ~term->complexWhen) == 0)
    term = term->operands[0];
  return term;
}

bool isLoad(Term term) {
  while (term->kind == Kind::Cast || term->is(Tf32) || term->is(Conj))
    term = term->operands[0];
  return term->isRead();
}

} // namespace mlir::isaac::gradient
