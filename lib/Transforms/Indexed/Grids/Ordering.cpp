#include "Transforms/Indexed/Grids/Ordering.h"

#include "dialect/Combiner.h"

namespace mlir::isaac {

using enum arith::CmpIPredicate;

Ordering::Ordering(IndexAnalysis &analysis, RankOp rank)
    : rank(rank), rowIndices(getRowIndices(rank, rank.getRank())),
      length(analysis.getRange(rank.getExtents()[0]).max),
      ranks(analysis.getRange(rank.getRank()).max + 1),
      isFiltered(matchInteger(rank.getFilter()) != 1) {
  Value term = rank.getTerm();
  if (auto type = dyn_cast<FloatType>(term.getType())) {
    endBit = type.getWidth();
    // The low bits of a widened number are zeros.
    if (auto wide = term.getDefiningOp<arith::ExtFOp>())
      firstBit =
          type.getFPMantissaWidth() - cast<FloatType>(wide.getIn().getType()).getFPMantissaWidth();
    return;
  }
  Interval range = analysis.getRange(term);
  highest = range.max;
  APInt span = APInt(65, uint64_t(range.max) - uint64_t(range.min)) + isFiltered;
  endBit = std::max(span.getActiveBits(), 1U);
}

Value Ordering::isFilled(ThreadBuilder &builder, ValueRange entry) {
  return builder.make<arith::CmpIOp>(ne, entry[0], builder.word(-1));
}

Value Ordering::precedes(ThreadBuilder &builder, ValueRange lhs, ValueRange rhs) {
  Value isLess;
  for (size_t word = 0; word < lhs.size(); word += 2) {
    auto getPair = [&](ValueRange entry) {
      return word + 1 < entry.size() ? builder.joinWords(entry[word], entry[word + 1])
                                     : entry[word];
    };
    Value a = getPair(lhs), b = getPair(rhs), here = builder.make<arith::CmpIOp>(ult, a, b);
    isLess = isLess ? builder.select(builder.make<arith::CmpIOp>(eq, a, b), isLess, here) : here;
  }
  return isLess;
}

Value Ordering::flip(ThreadBuilder &builder, Value bits) {
  Type type = bits.getType();
  Value magnitude = builder.constant(
      builder.getIntegerAttr(type, APInt::getSignedMaxValue(type.getIntOrFloatBitWidth())));
  return builder.select(builder.make<arith::CmpIOp>(slt, bits, builder.zero(type)), bits,
                        builder.make<arith::XOrIOp>(bits, magnitude));
}

Values Ordering::encode(ThreadBuilder &builder, Value term, Value label) const {
  Value tag = builder.resize(builder.mul(label, 2), 32), key;
  if (Type type = term.getType(); isa<FloatType>(type)) {
    Type integer = builder.getIntegerType(endBit);
    Value bits = builder.make<arith::BitcastOp>(integer, term), zero = builder.zero(integer);
    Value sign = builder.constant(builder.getIntegerAttr(integer, APInt::getSignMask(endBit)));
    Value isMinusZero = builder.make<arith::CmpIOp>(eq, bits, sign);
    key = builder.select(builder.make<arith::CmpFOp>(arith::CmpFPredicate::UNO, term, term), zero,
                         flip(builder, builder.select(isMinusZero, zero, bits)));
    if (!rank.getValue().use_empty())
      tag = builder.make<arith::OrIOp>(tag, builder.resize(isMinusZero, 32));
  } else {
    key =
        builder.make<arith::SubIOp>(builder.constant(builder.getIntegerAttr(type, highest)), term);
  }
  Values entry = builder.toWords({tag, key});
  entry.resize(getWidth(), builder.word(0));
  return entry;
}

Value Ordering::decode(ThreadBuilder &builder, ValueRange entry) const {
  Type type = rank.getValue().getType();
  Type integer = builder.getIntegerType(type.getIntOrFloatBitWidth());
  Values words = entry.drop_front();
  words.push_back(builder.word(0));
  Value key = builder.fromWords(words, integer).front();
  if (!isa<FloatType>(type))
    return builder.make<arith::SubIOp>(builder.constant(builder.getIntegerAttr(type, highest)),
                                       key);
  return builder.select(builder.resize(entry[0], 1), builder.number(type, -0.0),
                        builder.make<arith::BitcastOp>(type, flip(builder, key)));
}

SmallVector<Values> Ordering::read(ThreadBuilder &builder, Value row,
                                   const Elements &places) const {
  Elements inside = llvm::map_to_vector(
      places, [&](Value place) { return builder.less(place, rank.getExtents()[0]); });
  Evaluator evaluator(builder);
  evaluator.bindFlat(rowIndices, {row});
  evaluator.bind(rank.getIndices()[0], places, inside);
  SmallVector<Values> entries =
      evaluator.get({rank.getTerm(), rank.getFilter(), rank.getLabel()}, places.size());
  for (auto [entry, place, isInside] : llvm::zip(entries, places, inside)) {
    Values dropped = getBlank(builder);
    dropped[0] = builder.resize(builder.mul(place, 2), 32);
    entry = builder.choose(entry[1], encode(builder, entry[0], entry[2]), dropped);
    entry = builder.choose(isInside, entry, getBlank(builder));
  }
  return entries;
}

void Ordering::write(ThreadBuilder &builder, Value row, const Elements &places,
                     ArrayRef<Values> entries, const Elements &masks) const {
  Value count = getIndexExtent(rank.getRank());
  Values none{builder.constant(getIdentities(Combiner::Max, rank.getValue().getType()).front()),
              builder.index(-1)};
  Elements inside;
  SmallVector<Values> results;
  for (auto [number, place, entry] : llvm::enumerate(places, entries)) {
    inside.push_back(
        builder.conjoin(masks.at(number), builder.less(place, count ? count : builder.index(1))));
    Value ones = builder.word(-1), common = ones;
    for (Value word : llvm::drop_begin(entry))
      common = builder.make<arith::AndIOp>(common, word);
    Value label =
        builder.toIndex(builder.make<arith::ShRUIOp>(entry[0], builder.word(1)), INT32_MAX);
    results.push_back(
        builder.choose(isFiltered ? builder.make<arith::CmpIOp>(ne, common, ones) : nullptr,
                       {decode(builder, entry), label}, none));
  }
  Evaluator evaluator(builder);
  evaluator.bindFlat(rowIndices, {row});
  evaluator.bind(rank.getRank(), places, inside);
  evaluator.set(rank.getResults(), results);
  evaluator.write();
}

} // namespace mlir::isaac
