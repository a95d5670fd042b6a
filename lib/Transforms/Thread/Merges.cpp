// Partial results meet in a warp, then a block, then a cluster, always in one order.

#include "Transforms/Analysis/MergeTables.h"
#include "Transforms/Thread/Unroller.h"
#include "dialect/Combiner.h"

#include <numeric>

namespace mlir::isaac {
namespace {

/// A thread's partial results: for each value of the op, its registers.
using Partials = SmallVector<SmallVector<Value>>;

class Merger {
public:
  Merger(Unroller &unroller, MergeOp op)
      : unroller(unroller), builder(unroller.builder), op(op), plan(op),
        combiners(unpackCombiners(op.getKindsAttr())) {}

  void run();

private:
  /// Some digits of the thread's number, as one number.
  struct Number {
    void append(FoldingBuilder &builder, Value digit, int64_t extent) {
      value.add(builder.form(digit), count);
      count *= extent;
    }
    LinearForm value;
    int64_t count = 1;
  };

  Partials combineCopies(ArrayRef<Partials> copies);
  void shuffle(int64_t laneMasks);
  void mergeInBlock();
  void mergeInCluster();

  /// One of `plan`'s tables for each value.
  struct Tables {
    SmallVector<Value> buffers;
    int64_t rows;
    /// How many of a row's registers are filled, or null for all.
    Value filled;
  };
  size_t getVectorWidth(Value element);
  std::pair<Value, int64_t> locate(Type type, const LinearForm &row, int64_t rows, size_t first,
                                   size_t width);
  /// Gives `store` each vector of the partial results, as it is stored, and its first register.
  void forEachVector(function_ref<void(size_t table, size_t first, ValueRange)> store);
  Partials fetch(const Tables &tables, const LinearForm &row);
  void gather(const Tables &tables);
  Value isFirst(const Number &number) {
    return builder.conjoin(builder.equal(builder.materialize(number.value), builder.index(0)), {});
  }

  Unroller &unroller;
  FoldingBuilder &builder;
  MergeOp op;
  MergeTables plan;
  SmallVector<Combiner> combiners;
  Partials partials;
  /// The thread's place among those that merge by shuffles, among those that merge through shared
  /// memory, and among those with other results.
  Number lane, part, slot;
  /// The bits of the lane number that `lane` is.
  int64_t laneBits = 0;
};

Partials Merger::combineCopies(ArrayRef<Partials> copies) {
  Partials merged = copies.front();
  size_t first = 0;
  for (Combiner combiner : combiners) {
    size_t width = getCombinerWidth(combiner);
    for (size_t reg = 0; reg < merged[first].size(); ++reg) {
      auto terms = llvm::map_to_vector(copies, [&](const Partials &copy) {
        return llvm::map_to_vector<2>(ArrayRef(copy).slice(first, width),
                                      [&](auto &values) { return values[reg]; });
      });
      Term total = combineTerms(builder, combiner, terms);
      for (size_t part = 0; part < width; ++part)
        merged[first + part][reg] = total[part];
    }
    first += width;
  }
  return merged;
}

void Merger::shuffle(int64_t laneMasks) {
  for (; laneMasks; laneMasks &= laneMasks - 1) {
    Partials theirs = partials;
    for (SmallVector<Value> &values : theirs)
      for (Value &value : values)
        value = ShuffleOp::create(builder, value, laneMasks & -laneMasks);
    partials = combineCopies({partials, theirs});
  }
}

Type getStoredType(Value value) { return MergeTables::getStoredType(value.getType()); }

Value resize(FoldingBuilder &builder, Value value, Type type) {
  unsigned from = value.getType().getIntOrFloatBitWidth(), to = type.getIntOrFloatBitWidth();
  if (from == to)
    return value;
  value = builder.make<arith::BitcastOp>(builder.getIntegerType(from), value);
  value = from < to ? builder.make<arith::ExtUIOp>(builder.getIntegerType(to), value)
                    : builder.make<arith::TruncIOp>(builder.getIntegerType(to), value);
  return builder.make<arith::BitcastOp>(type, value);
}

size_t Merger::getVectorWidth(Value element) {
  return std::gcd<size_t>(unroller.getRegisters(op.getPartials().front()).size(),
                          128 / getStoredType(element).getIntOrFloatBitWidth());
}

/// Neighbouring threads use neighbouring vectors, so they don't collide in the banks.
std::pair<Value, int64_t> Merger::locate(Type type, const LinearForm &row, int64_t rows,
                                         size_t first, size_t width) {
  int64_t bytes = type.getIntOrFloatBitWidth() / 8;
  LinearForm offset =
      LinearForm().add(LinearForm(slot.value).add(row, slot.count), int64_t(width) * bytes);
  int64_t constant = std::exchange(offset.constant, 0) + int64_t(first) * rows * slot.count * bytes;
  return {builder.materialize(offset), constant};
}

void Merger::forEachVector(function_ref<void(size_t, size_t, ValueRange)> store) {
  for (auto [table, values] : llvm::enumerate(partials))
    for (size_t first = 0, width = getVectorWidth(values[0]); first < values.size(); first += width)
      store(table, first,
            llvm::map_to_vector(ArrayRef(values).slice(first, width), [&](Value value) {
              return resize(builder, value, getStoredType(value));
            }));
}

Partials Merger::fetch(const Tables &tables, const LinearForm &row) {
  Partials fetched = partials;
  for (auto [buffer, values] : llvm::zip(tables.buffers, fetched)) {
    Type type = getStoredType(values[0]), wanted = values[0].getType();
    for (size_t first = 0, width = getVectorWidth(values[0]); first < values.size();
         first += width) {
      SmallVector<Value, 1> masks;
      if (tables.filled)
        if (Value mask =
                builder.conjoin(builder.less(builder.index(int64_t(first)), tables.filled), {}))
          masks = {mask};
      auto [offset, constant] = locate(type, row, tables.rows, first, width);
      auto load =
          LoadOp::create(builder, SmallVector<Type>(width, type), buffer, offset, constant, masks);
      for (auto [place, value] : llvm::enumerate(load.getValues()))
        values[first + place] = resize(builder, value, wanted);
    }
  }
  return fetched;
}

/// Combines the rows. The lanes that have merged already share them out, and then merge again.
void Merger::gather(const Tables &tables) {
  int64_t sharers = tables.rows > 4 ? std::gcd(lane.count, tables.rows) : 1;
  LinearForm firstRow = builder.form(builder.floorMod(builder.materialize(lane.value), sharers));
  auto fetchRows = [&] {
    SmallVector<Partials> rows;
    for (int64_t row = 0; row < tables.rows; row += sharers)
      rows.push_back(fetch(tables, LinearForm{{}, row}.add(firstRow)));
    return combineCopies(rows);
  };
  if (sharers > 1 || part.count == 1 || !op.getWritten()) {
    partials = fetchRows();
    int64_t unshared = laneBits;
    for (; sharers > 1; sharers /= 2)
      unshared &= unshared - 1;
    return shuffle(laneBits ^ unshared);
  }

  // Only the threads that will write need the result.
  SmallVector<Value> own;
  for (ArrayRef<Value> values : partials)
    llvm::append_range(own, values);
  auto branch = scf::IfOp::create(builder, ValueRange(own).getTypes(), isFirst(part),
                                  /*withElseRegion=*/true);
  OpBuilder::InsertionGuard restore(builder);
  builder.setInsertionPointToEnd(branch.elseBlock());
  scf::YieldOp::create(builder, own);
  builder.setInsertionPointToEnd(branch.thenBlock());
  own.clear();
  for (ArrayRef<Value> values : fetchRows())
    llvm::append_range(own, values);
  scf::YieldOp::create(builder, own);
  size_t next = 0;
  for (SmallVector<Value> &values : partials)
    for (Value &value : values)
      value = branch.getResult(next++);
}

void Merger::mergeInBlock() {
  Tables tables{{}, part.count};
  for (ArrayRef<Value> values : partials)
    tables.buffers.push_back(
        AllocOp::create(builder, plan.getBlockTable(values[0].getType()), nullptr));
  Value speaks = isFirst(lane);
  forEachVector([&](size_t table, size_t first, ValueRange values) {
    auto [offset, constant] =
        locate(values[0].getType(), part.value, part.count, first, values.size());
    StoreOp::create(builder, values, tables.buffers[table], offset, constant,
                    speaks ? ValueRange(speaks) : ValueRange());
  });
  gather(tables);
}

/// Each block sends its results to all or, if they are only written, each share to its block.
void Merger::mergeInCluster() {
  auto grid = op->getParentOfType<GridOp>();
  Value rank = unroller.get(grid.getRank());
  int64_t blocks = plan.blocks, count = plan.registers, length = plan.received;
  Number copy = lane;
  copy.append(builder, builder.materialize(part.value), part.count);
  // The way between blocks is narrow. A thread that alone will read its own share just stores it.
  bool keepsOwn = op.getWritten() && copy.count == 1;
  Tables tables{{}, blocks};
  {
    OpBuilder::InsertionGuard restore(builder);
    builder.setInsertionPointToStart(rank.getParentBlock());
    Value rest = builder.add(builder.mul(rank, op.getWritten() ? -length : 0), count);
    tables.filled = builder.max(builder.min(builder.index(length), rest), builder.index(0));
    for (ArrayRef<Value> values : partials) {
      SharedType type = plan.getClusterTable(values[0].getType());
      Value bytes = builder.mul(tables.filled, (keepsOwn ? blocks - 1 : blocks) * slot.count *
                                                   type.getElementBytes());
      tables.buffers.push_back(InboxOp::create(builder, type, bytes, /*offset=*/nullptr));
    }
  }

  // The share of that number goes `to` a block, or stays in this one.
  auto pass = [&](int64_t share, Value to) {
    forEachVector([&](size_t table, size_t first, ValueRange values) {
      if (int64_t(first) / length != share)
        return;
      auto [offset, constant] =
          locate(values[0].getType(), builder.form(rank), blocks, first % length, values.size());
      if (to)
        SendOp::create(builder, values, tables.buffers[table], offset, constant, to);
      else
        StoreOp::create(builder, values, tables.buffers[table], offset, constant, ValueRange());
    });
  };
  // Where enough threads have the same results, each sends them to one block.
  if (Value place = builder.materialize(copy.value); !op.getWritten() && copy.count >= blocks)
    unroller.when(builder.conjoin(builder.less(place, builder.index(blocks)), {}),
                  [&] { pass(0, place); });
  else
    unroller.when(isFirst(copy), [&] {
      for (int64_t to = 0; to < blocks; ++to)
        unroller.when(keepsOwn ? builder.compare(arith::CmpIPredicate::ne, rank, builder.index(to))
                               : nullptr,
                      [&] { pass(op.getWritten() ? to : 0, builder.index(to)); });
    });
  for (int64_t own = 0; keepsOwn && own < blocks; ++own)
    unroller.when(builder.equal(rank, builder.index(own)), [&] { pass(own, /*to=*/nullptr); });

  for (auto [inbox, values] : llvm::zip(tables.buffers, partials)) {
    ReceiveOp::create(builder, inbox);
    values.truncate(length);
  }
  gather(tables);
  for (SmallVector<Value> &values : partials)
    while (int64_t(values.size()) < count)
      values.push_back(Value(values[values.size() - length]));
}

void Merger::run() {
  for (Value partial : op.getPartials())
    partials.push_back(unroller.getAll(partial));
  ThreadLayoutAttr layout = getLayout(op.getPartials().front());
  int64_t weight = 1;
  for (auto [mode, digit, inWarp] :
       llvm::zip(layout.getModes(), unroller.getDigits(layout, unroller.thread), plan.inWarp)) {
    if (inWarp) {
      laneBits |= (inWarp - 1) * weight;
      lane.append(builder, builder.floorMod(digit, inWarp), inWarp);
      part.append(builder, builder.floorDiv(digit, inWarp), mode.extent / inWarp);
    } else {
      slot.append(builder, digit, mode.extent);
    }
    weight *= mode.extent;
  }
  shuffle(laneBits);
  if (part.count > 1)
    mergeInBlock();
  if (op.getCluster())
    mergeInCluster();
  for (auto [result, values] : llvm::zip(op.getResults(), partials))
    unroller.setAll(result, values);
}

} // namespace

void unrollMerge(Unroller &unroller, MergeOp op) { Merger(unroller, op).run(); }

} // namespace mlir::isaac
