#include "Transforms/Launch/Spans.h"

#include "Transforms/Analysis/Conditions.h"
#include "Transforms/Analysis/LooseRows.h"
#include "Transforms/Launch/Staging.h"
#include "dialect/SharedOps.h"

#include <numeric>

namespace mlir::isaac {

/// The term of `form` that walks `axis`, or null.
static std::pair<Value, int64_t> findWalk(const LinearForm &form, int64_t axis) {
  for (auto term : form.terms)
    if (auto iota = term.first.getDefiningOp<IotaOp>(); iota && int64_t(iota.getAxis()) == axis)
      return term;
  return {};
}

static bool variesAlong(Value value, int64_t axis) {
  return !getShape(value).empty() && getShape(value)[axis] > 1;
}

/// Whether `axis` enters `form` by one term of its own, or not at all.
static bool isLinearAlong(const LinearForm &form, int64_t axis) {
  Value walker = findWalk(form, axis).first;
  return llvm::none_of(form.terms.keys(),
                       [&](Value atom) { return atom != walker && variesAlong(atom, axis); });
}

//===------------------------------------------------------------------------------------------===//
// Planning
//===------------------------------------------------------------------------------------------===//

Spans::Spans(TileBuilder &builder, const Access &access, const FlatView &flat, int64_t threads)
    : builder(builder), access(access), shape(getShape(access.value)), threads(threads),
      width(std::max<int64_t>(16 / access.getElementBytes(), 1)), flat(flat),
      start(flat.getAddress(access.subscripts)), outerBounds(getConjuncts(access.mask)) {}

/// A written span has no gaps and no element twice, so the last axis must end where the next steps.
bool Spans::joinsWritten(int64_t stride) {
  auto [axis, step] = joined.back();
  auto bounds = llvm::filter_to_vector(outerBounds, [&](Value c) { return variesAlong(c, axis); });
  if (bounds.size() != 1)
    return bounds.empty() && shape[axis] * step == stride;
  std::optional<LinearForm> form = getConditionForm(builder.analysis, bounds.front());
  if (!form || form->terms.size() != 1 || findWalk(*form, axis).second != 1 ||
      -form->constant * step != stride)
    return false;
  innerBounds.push_back(bounds.front());
  llvm::erase(outerBounds, bounds.front());
  return true;
}

void Spans::joinAxes() {
  for (int64_t axis : Grain::of(builder.analysis, access).order) {
    auto [walker, stride] = findWalk(start, axis);
    if (stride < 1 || stride > length || !isLinearAlong(start, axis) ||
        (access.isWrite() && !joined.empty() && !joinsWritten(stride)))
      return;
    start.terms.erase(walker);
    place.add(walker, stride);
    joined[axis] = stride;
    length = (shape[axis] - 1) * stride + (access.isWrite() ? stride : length);
  }
}

bool Spans::isAlongSpan(Value value) const {
  return llvm::any_of(joined.keys(), [&](int64_t axis) { return variesAlong(value, axis); });
}

std::optional<Spans> Spans::plan(TileBuilder &builder, const Access &access, int64_t threads) {
  std::optional<FlatView> flat = FlatView::of(builder, access);
  if (!flat)
    return std::nullopt;
  Spans spans(builder, access, *flat, threads);
  spans.joinAxes();
  if (spans.length < 4 * spans.width || spans.width == 1)
    return std::nullopt;

  // What else limits a write must cut its spans short, or leave them whole.
  int64_t last = spans.joined.back().first;
  auto cutsShort = [&](Value condition) {
    std::optional<LinearForm> form = getConditionForm(builder.analysis, condition);
    auto [walker, factor] = form ? findWalk(*form, last) : std::pair<Value, int64_t>();
    return factor == 1 && llvm::none_of(form->terms.keys(), [&](Value atom) {
             return atom != walker && spans.isAlongSpan(atom);
           });
  };
  if (access.isWrite() && llvm::any_of(spans.outerBounds, [&](Value condition) {
        return spans.isAlongSpan(condition) && !cutsShort(condition);
      }))
    return std::nullopt;

  int64_t aligned = std::gcd(builder.analysis.getDivisor(spans.start),
                             access.getAlignment() / access.getElementBytes());
  int64_t vectors = llvm::divideCeilSigned(
      spans.length + spans.width - std::gcd(aligned, spans.width), spans.width);
  // Each thread gets the same number of a long span's vectors.
  vectors = llvm::alignTo(vectors, llvm::divideCeilSigned(vectors, threads));
  spans.covered = vectors * spans.width;

  spans.pitch = LooseRows::getPitch(spans.covered, spans.width, access.getElementBytes());
  return spans;
}

SharedType Spans::getSharedType() const {
  int64_t elements = pitch * countElements(shape);
  for (int64_t axis : joined.keys())
    elements /= shape[axis];
  auto flat = RankedTensorType::get(elements, getElementTypeOrSelf(access.value));
  return builder.getType<SharedType>(flat, ArrayRef<int64_t>(1), 0, 0);
}

//===------------------------------------------------------------------------------------------===//
// Copying
//===------------------------------------------------------------------------------------------===//

/// The offsets in shared memory of these places in each span.
Value Spans::locate(Value alongSpan, ArrayRef<int64_t> tileShape, Attribute layout) {
  LinearForm offsets = builder.form(alongSpan);
  int64_t step = pitch;
  for (int64_t axis : llvm::reverse(llvm::seq(int64_t(shape.size()))))
    if (!joined.contains(axis) && shape[axis] > 1)
      offsets.add(builder.iota(shape, axis, layout), std::exchange(step, step * shape[axis]));
  return builder.broadcast(builder.sum(offsets), tileShape, layout);
}

Value Spans::buildOffsets() {
  return locate(builder.sum(builder.form(flat.alignDown(start, width).first).add(place)), shape,
                getLayout(access.value));
}

Spans::Cover Spans::buildCover() {
  Position coverShape = shape;
  for (int64_t axis : joined.keys())
    coverShape[axis] = 1;
  int64_t along = joined.front().first;
  coverShape[along] = covered;
  Grain grain = Grain::of(builder.analysis, access);
  grain.run = width;
  ThreadLayoutAttr layout = grain.getLayout(getSharedType(), coverShape, threads);

  Relayout relayout(builder, layout);
  auto [skew, vector] = flat.alignDown(start, width);
  Value places = builder.iota(coverShape, along, layout);
  Value subscript = builder.apply<arith::AddIOp>({relayout.clone(builder.sum(vector)), places}),
        mask;
  auto isNotNegative = [&](Value value) { return builder.isBelow(builder.index(-1), value); };
  if (!access.isWrite()) {
    mask = builder.isBelow(subscript, flat.getEnd());
    // The quotient's rounding hides that an aligned memory's first vector starts with it.
    if (builder.analysis.getRange(start).min < 0 || access.getAlignment() % 16 != 0)
      mask = builder.both(mask, isNotNegative(subscript));
  } else {
    Value inSpan = builder.apply<arith::SubIOp>({places, relayout.clone(skew)});
    mask = builder.both(isNotNegative(inSpan), builder.isBelow(inSpan, builder.index(length)));
    auto [last, stride] = joined.back();
    for (Value condition : outerBounds)
      if (isAlongSpan(condition)) {
        LinearForm bound = *getConditionForm(builder.analysis, condition);
        bound.terms.erase(findWalk(bound, last).first);
        Value limit = relayout.clone(builder.sum(LinearForm().add(bound, -stride)));
        mask = builder.both(mask, builder.isBelow(inSpan, limit));
      }
  }
  for (Value condition : outerBounds)
    if (!isAlongSpan(condition))
      mask = builder.both(mask, relayout.clone(condition));

  return {flat.buildBuffer(), builder.broadcast(subscript, coverShape, layout),
          builder.broadcast(mask, coverShape, layout), locate(places, coverShape, layout)};
}

/// Whether all that `condition` leaves out lies past the buffer's end, where the copy gave zeros.
bool Spans::isZeroFilled(Value condition) {
  IndexAnalysis &analysis = builder.analysis;
  std::optional<LinearForm> form = getConditionForm(analysis, condition);
  if (!form ||
      llvm::any_of(access.subscripts, [&](Value at) { return analysis.getRange(at).min < 0; }))
    return false;
  for (auto [subscript, extent, stride] :
       llvm::zip(access.subscripts, access.buffer.getExtents(), access.buffer.getStrides()))
    if (std::optional<LinearForm> below = getLessForm(analysis, subscript, extent);
        below && isSameForm(*below, *form))
      return analysis.isLess(builder.add(flat.getEnd(), -1), builder.mul(extent, stride));
  return false;
}

Value Spans::read() {
  Value shared;
  {
    Cover cover = buildCover();
    OpBuilder::InsertionGuard restore(builder);
    builder.leaveLoops({cover.subscript, cover.mask, cover.offsets});
    Type type = withElementType(cover.subscript.getType(), getElementTypeOrSelf(access.value));
    Value vectors = ReadOp::create(builder, type, cover.buffer, cover.subscript, cover.mask);
    shared = AllocOp::create(builder, getSharedType(), /*offset=*/nullptr);
    PutOp::create(builder, vectors, shared, cover.offsets, /*mask=*/nullptr);
  }
  Value mask;
  for (Value condition : outerBounds)
    if (isAlongSpan(condition) && !isZeroFilled(condition))
      mask = builder.both(mask, condition);
  Value elements = GetOp::create(builder, access.value.getType(), shared, buildOffsets());
  return builder.choose(mask, elements, builder.zero(getElementTypeOrSelf(elements)));
}

void Spans::write(Value shared) {
  Value mask;
  for (Value condition : innerBounds)
    mask = builder.both(mask, condition);
  PutOp::create(builder, access.value, shared, buildOffsets(),
                mask ? builder.broadcast(mask, shape) : mask);
  Cover cover = buildCover();
  Type type = withElementType(cover.subscript.getType(), getElementTypeOrSelf(access.value));
  WriteOp::create(builder, GetOp::create(builder, type, shared, cover.offsets), cover.buffer,
                  cover.subscript, cover.mask);
}

} // namespace mlir::isaac
