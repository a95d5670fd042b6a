#include "Transforms/Indexed/Grids/ThreadBuilder.h"

#include "Transforms/Indexed/Primitives.h"
#include "dialect/Combiner.h"
#include "dialect/LaneOps.h"
#include "dialect/ThreadOps.h"
#include "dialect/TileOps.h"

#include <numeric>

namespace mlir::isaac {

constexpr int64_t wordBytes = 4, wordsPerVector = 4;

void ThreadBuilder::startGrid(Value blocks, int64_t threadCount, int64_t occupancy) {
  endGrid();
  std::string entry = launch.getEntry().str();
  if (gridCount++ > 0)
    entry += laterGridInfix.str() + std::to_string(gridCount);
  auto grid = GridOp::create(*this, entry, ValueRange{blocks, index(1), index(threadCount)});
  grid->setDiscardableAttrs(launch->getDiscardableAttrDictionary());
  grid.setOccupancy(occupancy);
  setInsertionPointToEnd(&grid.getBlock());
  block = grid.getCluster(), thread = grid.getIndices().back(), threads = threadCount;
}

//===------------------------------------------------------------------------------------------===//
// Control
//===------------------------------------------------------------------------------------------===//

Values ThreadBuilder::loop(Value first, Value end, int64_t step, ValueRange initial,
                           function_ref<Values(Value, ValueRange)> buildStep) {
  auto op = scf::ForOp::create(*this, first, end, index(step), initial, buildNoBody);
  InsertionGuard restore(*this);
  setInsertionPointToEnd(op.getBody());
  scf::YieldOp::create(*this, buildStep(op.getInductionVar(), op.getRegionIterArgs()));
  return op.getResults();
}

void ThreadBuilder::loop(Value first, Value end, int64_t step,
                         function_ref<void(Value)> buildStep) {
  loop(first, end, step, {}, [&](Value place, ValueRange) {
    buildStep(place);
    return Values();
  });
}

void ThreadBuilder::when(Value condition, function_ref<void()> build) {
  InsertionGuard restore(*this);
  if (conjoin(condition, {}))
    setInsertionPoint(scf::IfOp::create(*this, condition).thenYield());
  build();
}

Values ThreadBuilder::when(Value condition, ValueRange otherwise, function_ref<Values()> build) {
  auto branch = scf::IfOp::create(*this, otherwise.getTypes(), condition, /*withElseRegion=*/true);
  InsertionGuard restore(*this);
  setInsertionPointToEnd(branch.elseBlock());
  scf::YieldOp::create(*this, otherwise);
  setInsertionPointToEnd(branch.thenBlock());
  scf::YieldOp::create(*this, build());
  return branch.getResults();
}

void ThreadBuilder::sync() {
  SyncOp::create(*this, /*cluster=*/false, /*fence=*/false, /*stores=*/nullptr);
}

//===------------------------------------------------------------------------------------------===//
// Words
//===------------------------------------------------------------------------------------------===//

Value ThreadBuilder::resize(Value integer, unsigned bits) {
  unsigned from = integer.getType().getIntOrFloatBitWidth();
  if (from == bits)
    return integer;
  return from > bits ? make<arith::TruncIOp>(getIntegerType(bits), integer)
                     : make<arith::ExtUIOp>(getIntegerType(bits), integer);
}

Value ThreadBuilder::toIndex(Value count, int64_t most) {
  // The mask changes nothing, but shows the range to later passes.
  auto bits = int64_t(llvm::NextPowerOf2(std::min<int64_t>(most, INT32_MAX)) - 1);
  return resize(make<arith::AndIOp>(count, word(bits)), 64);
}

int64_t ThreadBuilder::countWords(TypeRange types) {
  return int64_t(types.size()) +
         llvm::count_if(types, [](Type type) { return type.getIntOrFloatBitWidth() > 32; });
}

Values ThreadBuilder::toWords(ValueRange values) {
  Values words;
  for (Value value : values) {
    unsigned bits = value.getType().getIntOrFloatBitWidth();
    Value integer = make<arith::BitcastOp>(getIntegerType(bits), value);
    words.push_back(resize(integer, 32));
    if (bits > 32)
      words.push_back(resize(make<arith::ShRUIOp>(integer, index(32)), 32));
  }
  return words;
}

Value ThreadBuilder::joinWords(Value low, Value high) {
  return make<arith::OrIOp>(make<arith::ShLIOp>(resize(high, 64), index(32)), resize(low, 64));
}

Values ThreadBuilder::fromWords(ValueRange words, TypeRange types) {
  Values values;
  for (Type type : types) {
    unsigned bits = type.getIntOrFloatBitWidth();
    values.push_back(make<arith::BitcastOp>(type, bits > 32 ? joinWords(words[0], words[1])
                                                            : resize(words[0], bits)));
    words = words.drop_front(countWords(type));
  }
  return values;
}

Values ThreadBuilder::choose(Value condition, ValueRange ifTrue, ValueRange ifFalse) {
  return llvm::map_to_vector(llvm::zip_equal(ifTrue, ifFalse), [&](auto pair) {
    return select(condition, std::get<0>(pair), std::get<1>(pair));
  });
}

Values ThreadBuilder::fromLane(ValueRange values, Value lane) {
  Values words = toWords(values);
  for (Value &each : words)
    each = LaneValueOp::create(*this, each, resize(lane, 32));
  return fromWords(words, values.getTypes());
}

//===------------------------------------------------------------------------------------------===//
// Tables
//===------------------------------------------------------------------------------------------===//

Table ThreadBuilder::allocateShared(int64_t entries, int64_t width) {
  auto type = SharedType::get(getContext(), RankedTensorType::get(entries * width, getI32Type()),
                              ArrayRef<int64_t>{1}, /*swizzle=*/0, /*panelStride=*/0);
  return {AllocOp::create(*this, type, /*offset=*/nullptr), width};
}

Table ThreadBuilder::allocateWorkspace(Value entries, int64_t width) {
  return {WorkspaceOp::create(*this, mul(entries, width * wordBytes)), width};
}

void ThreadBuilder::forEachVector(Table table, Value place, int64_t words,
                                  function_ref<void(Value, int64_t, int64_t)> access) {
  LinearForm start = form(mul(place, table.width));
  int64_t count = std::gcd(std::gcd(words, wordsPerVector), analysis.getDivisor(start));
  for (int64_t first = 0; first < words; first += count)
    access(materialize(LinearForm().add(start, wordBytes)), first, count);
}

Values ThreadBuilder::load(Table table, Value place, Value mask, int64_t count) {
  Values words, masks(bool(conjoin(mask, {})), mask);
  forEachVector(table, place, count * table.width, [&](Value offset, int64_t first, int64_t size) {
    llvm::append_range(words, LoadOp::create(*this, SmallVector<Type>(size, getI32Type()),
                                             table.base, offset, first * wordBytes, masks)
                                  .getValues());
  });
  return words;
}

void ThreadBuilder::store(Table table, Value place, ValueRange words, Value mask) {
  Values masks(bool(conjoin(mask, {})), mask);
  forEachVector(table, place, int64_t(words.size()),
                [&](Value offset, int64_t first, int64_t size) {
                  StoreOp::create(*this, words.slice(first, size), table.base, offset,
                                  first * wordBytes, masks);
                });
}

Value ThreadBuilder::fetchAdd(Table table, Value place, Value value, Value mask) {
  return FetchAddOp::create(*this, value, table.base, mul(place, table.width * wordBytes),
                            truth(mask));
}

//===------------------------------------------------------------------------------------------===//
// Combinations
//===------------------------------------------------------------------------------------------===//

Combination::Combination(ThreadBuilder &builder, ArrayRef<Combiner> combiners, TypeRange types)
    : builder(builder), combiners(combiners), types(types),
      width(ThreadBuilder::countWords(types)) {
  for (TypedAttr part : getIdentities(combiners, types))
    identity.push_back(builder.constant(part));
}

Values Combination::operator()(ValueRange lhs, ValueRange rhs) const {
  if (llvm::equal(lhs, identity) || llvm::equal(rhs, identity))
    return llvm::equal(lhs, identity) ? rhs : lhs;
  Values parts;
  for (Combiner combiner : combiners)
    parts.append(buildCombination(builder, builder.getLoc(), combiner, lhs.drop_front(parts.size()),
                                  rhs.drop_front(parts.size())));
  return parts;
}

Values Combination::load(Table table, Value place, Value mask) const {
  return keepIf(mask, builder.fromWords(builder.load(table, place, mask), types));
}

void Combination::store(Table table, Value place, ValueRange term, Value mask) const {
  builder.store(table, place, builder.toWords(term), mask);
}

std::pair<Values, Values> Combination::scanLanes(ValueRange term, int64_t lanes) const {
  if (lanes == 1)
    return {identity, term};
  Value member = builder.floorMod(builder.thread, lanes);
  Values upTo = term;
  auto fetchEarlier = [&](int64_t distance) {
    return keepIf(builder.less(builder.index(distance - 1), member),
                  builder.fromLane(upTo, builder.add(builder.thread, -distance)));
  };
  for (int64_t distance = 1; distance < lanes; distance *= 2)
    upTo = (*this)(fetchEarlier(distance), upTo);
  Value last = builder.make<arith::OrIOp>(builder.thread, builder.index(lanes - 1));
  return {fetchEarlier(1), builder.fromLane(upTo, last)};
}

std::pair<Values, Values> Combination::scanWarps(ValueRange term, int64_t warps) const {
  if (warps <= 1)
    return {identity, term};
  Table totals = builder.allocateShared(builder.threads / warpLanes, width);
  Value warp = builder.getWarp(), member = builder.floorMod(warp, warps);
  store(totals, warp, term, builder.equal(builder.getLane(), builder.index(0)));
  builder.sync();
  Values words =
      builder.load(totals, builder.mul(builder.floorDiv(warp, warps), warps), /*mask=*/{}, warps);
  Values before = identity, all = identity;
  for (int64_t other = 0; other < warps; ++other) {
    before = builder.choose(builder.equal(member, builder.index(other)), all, before);
    all = (*this)(all, builder.fromWords(ValueRange(words).drop_front(other * width), types));
  }
  return {before, all};
}

Values Combination::combineLanes(ValueRange term) const {
  Values all = term;
  for (int64_t distance = 1; distance < warpLanes; distance *= 2)
    all = (*this)(all, builder.fromLane(all, builder.make<arith::XOrIOp>(builder.thread,
                                                                         builder.index(distance))));
  return all;
}

} // namespace mlir::isaac
