#include "Transforms/Indexed/Grids/Evaluator.h"

#include "Transforms/Analysis/Access.h"
#include "Transforms/Analysis/Dependences.h"
#include "Transforms/Analysis/Scalars.h"
#include "dialect/ThreadOps.h"

#include <map>
#include <numeric>

namespace mlir::isaac {
namespace {

/// The elements that access one address under one mask.
struct Slot {
  Value mask;
  SmallVector<size_t, 1> elements;
};

/// Slots by their distance from an offset.
using Family = std::map<int64_t, Slot>;

/// Covers `family` with vectors of up to `aligned` slots.
void forEachVector(const Family &family, int64_t aligned,
                   function_ref<void(int64_t distance, ArrayRef<Slot>)> access) {
  for (auto next = family.begin(); next != family.end();) {
    int64_t distance = next->first, width = std::gcd(aligned, distance);
    while (!llvm::all_of(llvm::seq(width),
                         [&](int64_t step) { return family.contains(distance + step); }))
      width /= 2;
    SmallVector<Slot> slots;
    for (; width > 0; --width)
      slots.push_back(next++->second);
    access(distance, slots);
  }
}

Values getMasks(ThreadBuilder &builder, ArrayRef<Slot> slots) {
  Values masks = llvm::map_to_vector(slots, [](const Slot &slot) { return slot.mask; });
  if (llvm::all_equal(masks))
    return Values(bool(masks.front()), masks.front());
  return llvm::map_to_vector(masks, [&](Value mask) { return builder.truth(mask); });
}

} // namespace

void Evaluator::bind(Value index, Elements places, Elements inside) {
  known[index] = {std::move(places), uint64_t(1) << guards.size()};
  guards.push_back(std::move(inside));
}

void Evaluator::bindFlat(ValueRange indices, const Elements &numbers) {
  Value count = multiplyExtents(builder, indices);
  uint64_t guard = uint64_t(1) << guards.size();
  Elements &inside = guards.emplace_back();
  for (Value index : indices)
    known[index] = {{}, guard};
  for (Value number : numbers) {
    inside.push_back(builder.less(number, count));
    for (auto [index, digit] : llvm::zip(indices, unflatten(builder, number, getExtents(indices))))
      known[index].values.push_back(digit);
  }
}

void Evaluator::set(ValueRange results, ArrayRef<Values> elements) {
  for (auto [part, result] : llvm::enumerate(results))
    known[result] = {llvm::map_to_vector(elements, [&](const Values &each) { return each[part]; }),
                     ~uint64_t(0)};
}

SmallVector<Values> Evaluator::get(ValueRange parts, size_t count) {
  SmallVector<Values> elements(count);
  for (Value part : parts) {
    Elements values = get(part);
    for (auto [number, element] : llvm::enumerate(elements))
      element.push_back(values.at(number));
  }
  return elements;
}

void Evaluator::prepare(Operation *op) {
  for (Value input : getInputs(op))
    if (input.getDefiningOp())
      evaluate(input);
}

Evaluator::Known Evaluator::evaluate(Value value) {
  if (!value || isHostValue(value))
    return {{value}};
  if (auto found = known.find(value); found != known.end())
    return found->second;
  Operation *op = value.getDefiningOp();
  Known result;
  if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
    result.values = {builder.constant(constant.getValue())};
  } else if (isa<ReadOp>(op)) {
    result = access(op, /*guardSet=*/0);
  } else {
    SmallVector<Elements> operands;
    size_t count = 1;
    for (Value operand : op->getOperands()) {
      Known each = evaluate(operand);
      result.guards |= each.guards;
      count = std::max(count, operands.emplace_back(std::move(each.values)).size());
    }
    for (size_t element = 0; element < count; ++element)
      result.values.push_back(builder.remake(
          op, llvm::map_to_vector(operands, [&](auto &each) { return each.at(element); })));
  }
  return known[value] = result;
}

Evaluator::Known Evaluator::access(Operation *op, uint64_t guardSet) {
  Access what = *Access::of(op);
  size_t count = 1;
  auto use = [&](Value value) {
    Known each = evaluate(value);
    guardSet |= each.guards;
    count = std::max(count, each.values.size());
    return each.values;
  };
  SmallVector<Elements> subscripts = llvm::map_to_vector(what.subscripts, use);
  SmallVector<Elements> conditions{use(what.mask)};
  Elements stored = what.isWrite() ? use(what.value) : Elements();
  for (auto [number, guard] : llvm::enumerate(guards))
    if (guardSet >> number & 1)
      count = std::max(count, conditions.emplace_back(guard).size());

  // An address that has several masks is in as many families.
  llvm::MapVector<std::pair<Value, unsigned>, Family> families;
  for (size_t element = 0; element < count; ++element) {
    Value mask;
    for (const Elements &condition : conditions)
      mask = builder.conjoin(mask, condition.at(element));
    if (mask && isZero(mask))
      continue;
    LinearForm address{{}, int64_t(what.buffer.getOffset())};
    for (auto [subscript, stride] : llvm::zip(subscripts, what.buffer.getStrides()))
      address.add(builder.form(builder.mul(subscript.at(element), stride)));
    builder.analysis.recombine(address);
    int64_t distance = std::exchange(address.constant, 0);
    std::pair key(builder.materialize(address), 0U);
    while (families[key].try_emplace(distance, Slot{mask}).first->second.mask != mask)
      ++key.second;
    families[key][distance].elements.push_back(element);
  }

  Type type = what.value.getType();
  Known loaded{Elements(count, builder.zero(type)), guardSet};
  int64_t bytes = what.getElementBytes(),
          widest = std::max<int64_t>(std::min<int64_t>(what.getAlignment(), 16) / bytes, 1);
  for (auto &[key, family] : families) {
    Value offset = builder.mul(key.first, bytes), memory = what.buffer.getMemory();
    int64_t aligned = std::gcd(widest, builder.analysis.getDivisor(key.first));
    forEachVector(family, aligned, [&](int64_t distance, ArrayRef<Slot> slots) {
      Values masks = getMasks(builder, slots);
      if (what.isWrite()) {
        Values values = llvm::map_to_vector(
            slots, [&](const Slot &slot) { return stored.at(slot.elements.front()); });
        StoreOp::create(builder, values, memory, offset, distance * bytes, masks);
        return;
      }
      auto load = LoadOp::create(builder, SmallVector<Type>(slots.size(), type), memory, offset,
                                 distance * bytes, masks);
      for (auto [slot, value] : llvm::zip(slots, load.getValues()))
        for (size_t element : slot.elements)
          loaded.values[element] = value;
    });
  }
  return loaded;
}

void Evaluator::write() {
  // All that is read comes before the first write, which may replace it.
  for (WriteOp op : builder.launch.getOps<WriteOp>())
    prepare(op);
  for (WriteOp op : builder.launch.getOps<WriteOp>())
    access(op, ~uint64_t(0));
}

int64_t findRun(IndexAnalysis &analysis, Operation *root, Value index) {
  constexpr int64_t longest = 8;
  int64_t run = 0;
  root->walk([&](Operation *op) {
    std::optional<Access> access = Access::of(op);
    if (access && access->estimateAddress(analysis).terms.lookup(index) == 1)
      run = std::max(run, access->estimateVectorWidth(analysis, index));
  });
  return std::min(run, longest);
}

} // namespace mlir::isaac
