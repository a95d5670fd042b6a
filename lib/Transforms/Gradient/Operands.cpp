#include "Transforms/Gradient/Operands.h"

#include <cmath>

namespace mlir::isaac::gradient {

using enum Function;

/// The cast, `tf32` or parameter's read that `term` is a copy of, give or take signs and zeros.
static Term findPrecision(Term term) {
  while (term->kind != Node::Kind::Cast && !term->is(Tf32)) {
    if (term->isRead() && !term->tensor->body)
      return term;
    if (term->isRead())
      term = term->tensor->body;
    else if (term->is(Conj) || term->is(Neg) || term->is(Relu))
      term = term->operands[0];
    else if (term->is(Where) &&
             (term->operands[1]->isLiteral(0) || term->operands[2]->isLiteral(0)))
      term = term->operands[term->operands[1]->isLiteral(0) ? 2 : 1];
    else
      return nullptr;
  }
  return term;
}

/// Null for `tf32`.
static const TypeName *getType(Term precision) {
  return precision->isRead() ? precision->tensor->type : precision->type;
}

static bool isSamePrecision(Term a, Term b) {
  if (!a || !b)
    return false;
  const TypeName *x = getType(a), *y = getType(b);
  return x == y || (x && y && x->known && x->known == y->known);
}

static Term findSharedPrecision(ArrayRef<Term> factors) {
  Term shared = nullptr;
  for (Term factor : factors) {
    Term own = findPrecision(factor);
    const TypeName *type = own ? getType(own) : nullptr;
    size_t bytes = type && type->known ? bytesOf(*type->known) : 2;
    // A byte is exact in either 16-bit type.
    if (factor->domain == Domain::Bool || bytes == 1)
      continue;
    if (!own || own->domain != Domain::Float || bytes > 2 ||
        (shared && !isSamePrecision(shared, own)))
      return nullptr;
    shared = own;
  }
  return shared;
}

GradientOperand::GradientOperand(Algebra &algebra, const Tensor &sum, Term gradient,
                                 ArrayRef<Term> factors, ArrayRef<Term> wanted)
    : algebra(algebra), factors(factors), precision(findSharedPrecision(factors)) {
  Product scalars(gradient);
  Product main = scalars.take([](Term factor) { return !factor->isUniform(); });
  size_t rank = gradient->freeIndices.size();
  auto isScale = [&](Term factor) { return factor->freeIndices.size() < rank; };
  bool isFree = llvm::all_of(main.factors(), [&](Term scale) {
    return !isScale(scale) || llvm::all_of(wanted, [&](Term factor) {
      return (factor->isSafe && scale->usesOnly(factor->freeIndices)) || findHost(factor, scale);
    });
  });
  if (isFree && !llvm::all_of(main.factors(), isScale))
    scales = main.take(isScale);

  if (main.hasFactors()) {
    Term operand = main.build(algebra);
    bool isExact = !precision || isSamePrecision(precision, findPrecision(operand));
    if (!isLoad(operand) || !isExact)
      operand = algebra.bind("grad_" + sum.name, round(operand), sum.indices);
    scalars.multiply(operand);
  }
  value = scalars.build(algebra);
}

Term GradientOperand::round(Term term) const {
  if (!precision)
    return term;
  return precision->is(Tf32) ? algebra.apply(Tf32, term) : algebra.cast(getType(precision), term);
}

Term GradientOperand::findHost(Term read, Term scale) const {
  for (Term factor : factors) {
    Term load = stripRounding(factor);
    if (load != stripRounding(read) && load->isRead() && load->isSafe && load->tensor->body &&
        load->complexWhen == 0 && !stripRounding(load->tensor->body)->isReduce() &&
        scale->usesOnly(load->freeIndices))
      return factor;
  }
  return nullptr;
}

/// Collects the masks outside which `term` is `exp(-inf)` or, `isExponent`, `-inf`.
static void findMasks(Algebra &algebra, Term term, bool isExponent, unsigned depth, Terms &masks) {
  auto search = [&](Term part, bool inExponent) {
    if (depth > 0)
      findMasks(algebra, stripRounding(part), inExponent, depth - 1, masks);
  };
  auto isMasked = [&](unsigned arm) { return term->operands[arm]->isLiteral(-INFINITY); };
  if (term->isRead() && term->isSafe && term->tensor->body) {
    search(algebra.expand(term), isExponent);
  } else if (isExponent ? term->is(Add) : term->is(Mul)) {
    search(term->operands[0], isExponent);
    search(term->operands[1], isExponent);
  } else if (isExponent ? term->is(Sub) : term->is(Div) || term->is(Exp) || term->is(Exp2)) {
    search(term->operands[0], !term->is(Div));
  } else if (isExponent && term->is(Where) && !term->operands[0]->readsTensors) {
    if (isMasked(1) || isMasked(2))
      masks.append(
          splitConjunction(isMasked(2) ? term->operands[0] : algebra.negation(term->operands[0])));
  }
}

Adjoint GradientOperand::complete(Term read, Adjoint adjoint) const {
  constexpr unsigned deepestMask = 10;
  for (Term factor : factors)
    if (stripRounding(factor) != read && isLoad(factor))
      findMasks(algebra, stripRounding(factor), false, deepestMask, adjoint.conditions);

  Product product(adjoint.value), rest = scales;
  for (Term &factor : product.above) {
    Product hosted = rest.take([&](Term scale) {
      return !scale->usesOnly(read->freeIndices) && findHost(read, scale) == factor;
    });
    if (!hosted.hasFactors())
      continue;
    Term load = stripRounding(factor);
    Product scaled(stripRounding(algebra.expand(load)));
    scaled.multiply(hosted);
    factor =
        algebra.bind(load->tensor->name + "_scaled", round(scaled.build(algebra)), load->operands);
  }
  product.multiply(rest);
  adjoint.value = product.build(algebra);
  return adjoint;
}

} // namespace mlir::isaac::gradient
