// Reads a run that may start anywhere as the aligned vectors around it, and shifts them.

#include "Transforms/Analysis/Conditions.h"
#include "Transforms/Analysis/UnalignedRows.h"
#include "Transforms/Thread/Unroller.h"

#include <numeric>

namespace mlir::isaac {
namespace {

class ShiftedRead {
public:
  ShiftedRead(Unroller &unroller, const Access &access)
      : unroller(unroller), builder(unroller.builder), access(access),
        bytes(access.getElementBytes()), extent(access.buffer.getExtents()[0]) {}

  bool gains() { return gains(findRun(unroller.getRegisters(access.value).front())); }
  void read(const Position &reg) { read(findRun(reg)); }

private:
  struct Run {
    int64_t getLength() const { return int64_t(registers.size()); }

    Value start;
    ArrayRef<Position> registers;
  };

  /// The registers around `reg` that are consecutive in memory.
  Run findRun(const Position &reg) {
    ArrayRef<Position> all = unroller.getRegisters(access.value);
    auto getPlace = [&](const Position *other) {
      return unroller.get(access.subscripts[0], *other);
    };
    auto follows = [&](const Position *next) {
      return getPlace(next) == builder.add(getPlace(next - 1), 1);
    };
    const Position *first = llvm::find(all, reg), *end = first + 1;
    while (first != all.begin() && follows(first))
      --first;
    while (end != all.end() && follows(end))
      ++end;
    return {getPlace(first), {first, end}};
  }

  int64_t getWidth(const Run &run) const {
    return std::min<int64_t>(llvm::bit_floor(run.registers.size()), 16 / bytes);
  }

  /// In elements from a multiple of 16 bytes.
  LinearForm getAbsolute(const Run &run) {
    return builder.form(run.start)
        .add({{}, int64_t(access.buffer.getOffset())})
        .add(builder.misalignment(access));
  }

  bool gains(const Run &run) {
    LinearForm varying = getAbsolute(run);
    varying.constant = 0;
    int64_t known = builder.analysis.getDivisor(varying);
    if (access.getAlignment() % 16 != 0)
      known = std::max(
          known, std::gcd(builder.analysis.getDivisor(run.start), access.getAlignment() / bytes));
    return isWorthShifting(std::gcd(known, getWidth(run)), getWidth(run), bytes);
  }

  /// Of an element's mask, what the buffer's bounds don't already say.
  SmallVector<Value> getConditions(const Position &reg) {
    SmallVector<LinearForm, 2> bounds =
        getBoundsForms(builder.analysis, unroller.get(access.subscripts[0], reg), extent);
    return llvm::filter_to_vector(getConjuncts(unroller.get(access.mask, reg)), [&](Value needed) {
      return !hasFormAmong(builder.analysis, needed, bounds);
    });
  }

  /// Elements outside the buffer are zero.
  SmallVector<Value> loadVector(Value first, int64_t step, int64_t width, Value isNeeded) {
    SmallVector<Value> masks;
    for (int64_t lane : llvm::seq(step, step + width)) {
      Value mask = builder.conjoin(isNeeded, builder.isWithin(builder.add(first, lane), extent));
      masks.push_back(mask ? mask : builder.constant(builder.getBoolAttr(true)));
    }
    if (llvm::all_equal(masks))
      masks.resize(matchInteger(masks.front()) == 1 ? 0 : 1);
    SmallVector<Type> types(width, getElementTypeOrSelf(access.value));
    int64_t displacement = (int64_t(access.buffer.getOffset()) + step) * bytes;
    return LoadOp::create(builder, types, access.buffer.getMemory(), builder.mul(first, bytes),
                          displacement, masks)
        .getValues();
  }

  void read(const Run &run) {
    auto conditions =
        llvm::map_to_vector(run.registers, [&](auto &reg) { return getConditions(reg); });
    Value isNeeded;
    if (llvm::none_of(conditions, [](auto &own) { return own.empty(); }))
      for (ArrayRef<Value> own : conditions) {
        Value mask = builder.conjoinAll(own);
        isNeeded = isNeeded ? builder.make<arith::OrIOp>(isNeeded, mask) : mask;
      }

    int64_t width = getWidth(run);
    Value absolute = builder.materialize(getAbsolute(run));
    // The skew is taken off in a way that shows the alignment.
    Value skew = builder.sub(absolute, builder.mul(builder.floorDiv(absolute, width), width));
    Value first = builder.sub(run.start, skew);
    int64_t multiple = std::gcd(builder.analysis.getDivisor(absolute), width);
    SmallVector<Value> around;
    for (int64_t step = 0; step < run.getLength() + width - multiple; step += width)
      around.append(loadVector(first, step, width, isNeeded));

    SmallVector<Type> types(run.getLength(), around.front().getType());
    auto shift =
        ShiftOp::create(builder, types, around, builder.floorMod(absolute, width), multiple, width);
    for (auto [reg, own, value] : llvm::zip(run.registers, conditions, shift.getResults())) {
      Value mask = builder.conjoinAll(own);
      unroller.set(
          access.value, reg,
          builder.select(mask == isNeeded ? nullptr : mask, value, builder.zero(value.getType())));
    }
  }

  Unroller &unroller;
  FoldingBuilder &builder;
  Access access;
  int64_t bytes;
  Value extent;
};

} // namespace

bool isShifted(Unroller &unroller, ReadOp read) {
  Access access = *Access::of(read);
  // Only with one dimension is all that lies around an element in bounds, or known not to be.
  return access.subscripts.size() == 1 && matchInteger(access.buffer.getStrides()[0]) == 1 &&
         access.getAlignment() % access.getElementBytes() == 0 &&
         ShiftedRead(unroller, access).gains();
}

void unrollShiftedRun(Unroller &unroller, ReadOp read, const Position &reg) {
  ShiftedRead(unroller, *Access::of(read)).read(reg);
}

} // namespace mlir::isaac
