// Copies each region into a kernel of its own, in a form that doesn't tell where it came from.

#include "Transforms/Analysis/Statements.h"
#include "Transforms/Builders/Cloner.h"
#include "Transforms/Regions/Passes.h"
#include "Transforms/Regions/Steps.h"
#include "dialect/CallOps.h"

#include "Transforms/Builders/Cleanup.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/xxhash.h"

#include <map>

namespace mlir::isaac {
namespace {

int64_t getElementBytes(BufferOp buffer) {
  return buffer.getType().getElementType().getIntOrFloatBitWidth() / 8;
}

/// A map's result, and a buffer of the kernel that is to hold it.
using Assignment = std::pair<Value, BufferOp>;

/// For the buffer of a concatenation's piece: how many bytes into its memory it starts.
using Starts = DenseMap<Operation *, int64_t>;

/// Builds the kernel of one region.
class RegionBuilder {
public:
  /// `stores` holds the results of earlier regions.
  RegionBuilder(KernelOp kernel, const DenseMap<Value, BufferOp> &stores, const Starts &starts)
      : kernel(kernel), builder(kernel), stores(stores), starts(starts) {}

  void build(ArrayRef<MapOp> maps, ArrayRef<Assignment> assignments) {
    for (auto [value, buffer] : assignments)
      written.insert(buffer.getMemory());
    local.insert_range(maps);
    for (MapOp map : maps)
      addMap(map);
    SmallVector<Value> values, buffers;
    for (auto [value, buffer] : assignments) {
      buffers.push_back(addBuffer(buffer, {}));
      values.push_back(getStorable(value));
    }
    ReturnOp::create(builder, values, buffers);
    mergeEqualOps(kernel);
    sortConstants();
    kernel.walk([](Operation *op) {
      StringRef name = getStatementName(op->getLoc());
      op->setLoc(NameLoc::get(StringAttr::get(op->getContext(), name)));
      for (Region &region : op->getRegions())
        for (BlockArgument index : region.getArguments())
          index.setLoc(op->getLoc());
    });
  }

  /// For each parameter: the caller's memory or scalar, and an offset in bytes.
  SmallVector<Value> arguments;
  SmallVector<int64_t> offsets;

private:
  /// For each dimension, the part that is read, where the region is given only that.
  using Window = SmallVector<std::optional<Interval>>;

  static std::string nameParameter(size_t number) { return "p" + std::to_string(number); }

  unsigned addParameter(Value argument, int64_t offset) {
    arguments.push_back(argument);
    offsets.push_back(offset);
    return arguments.size() - 1;
  }

  Value addHostValue(Value value) {
    if (Value known = mapping.lookupOrNull(value))
      return known;
    Operation *op = value.getDefiningOp();
    for (Value operand : op->getOperands())
      addHostValue(operand);
    Operation *copy = builder.clone(*op, mapping);
    if (auto scalar = dyn_cast<ScalarOp>(copy)) {
      auto [number, isNew] = scalars.try_emplace(scalar.getParameter(), arguments.size());
      if (isNew)
        addParameter(value, 0);
      scalar.setParameter(number->second);
      scalar.setName(nameParameter(number->second));
    }
    return mapping.lookup(value);
  }

  /// Each window is a parameter of its own, so that a parameter has one shape.
  Value addMemory(Value memory, int64_t offset, SmallVector<int64_t> lengths) {
    Value &known = memories[{memory.getDefiningOp(), offset, std::move(lengths)}];
    if (!known) {
      auto argument = memory.getDefiningOp<ArgumentOp>();
      unsigned number = addParameter(memory, offset);
      known = ArgumentOp::create(builder, number, nameParameter(number),
                                 argument ? argument.getAlignment() : 16);
    }
    return known;
  }

  Value addBuffer(BufferOp buffer, const Window &window) {
    int64_t offset = starts.lookup(buffer);
    SmallVector<int64_t> lengths;
    SmallVector<Value> extents, strides;
    for (auto [dimension, extent, stride] :
         llvm::enumerate(buffer.getExtents(), buffer.getStrides())) {
      std::optional<Interval> part = window.empty() ? std::nullopt : window[dimension];
      offset += part ? part->min * *matchInteger(stride) * getElementBytes(buffer) : 0;
      lengths.push_back(part                      ? part->max - part->min + 1
                        : starts.contains(buffer) ? *matchInteger(extent)
                                                  : 0);
      extents.push_back(part ? builder.index(lengths.back()) : addHostValue(extent));
      strides.push_back(addHostValue(stride));
    }
    return builder.make<BufferOp>(buffer.getType(), addMemory(buffer.getMemory(), offset, lengths),
                                  extents, strides, buffer.getOffset());
  }

  /// A read of one block of a dimension, such as a layer of stacked weights, is the same read of
  /// other memory. A parameter that is written stays whole, so that the passes see what it
  /// overlaps.
  Window findWindow(ReadOp read, BufferOp buffer) {
    Window window(read.getSubscripts().size());
    if (written.contains(buffer.getMemory()))
      return window;
    for (auto [part, subscript, extent, stride] :
         llvm::zip(window, read.getSubscripts(), buffer.getExtents(), buffer.getStrides())) {
      Interval range = analysis.getRange(subscript);
      int64_t whole = matchInteger(extent).value_or(0);
      if (!matchInteger(stride) || !range.isWithin(0, whole - 1) || range.min > range.max)
        continue;
      int64_t length = range.max - range.min + 1;
      bool isAligned = length * *matchInteger(stride) * getElementBytes(buffer) % 16 == 0 &&
                       range.min * *matchInteger(stride) * getElementBytes(buffer) % 16 == 0;
      if (length < whole && isAligned &&
          (range.min >= length || (range.min == 0 && 2 * length <= whole)))
        part = range;
    }
    return window;
  }

  void addMap(MapOp map) {
    SmallVector<std::tuple<ReadOp, Value, Window>> reads;
    for (Value input : getInputs(map))
      if (!isa<ArrayType>(input.getType()))
        addHostValue(input);
    map.walk([&](ReadOp read) {
      Operation *source = read.getArray().getDefiningOp();
      if (local.contains(source))
        return;
      BufferOp buffer = isa<BufferOp>(source) ? cast<BufferOp>(source) : stores.at(read.getArray());
      Window window = findWindow(read, buffer);
      reads.emplace_back(read, addBuffer(buffer, window), window);
    });
    builder.clone(*map, mapping);

    FoldingBuilder inside(mapping.lookup(map.getOperation()));
    SmallVector<ReadOp> replaced;
    for (auto &[original, buffer, window] : reads) {
      auto read = cast<ReadOp>(mapping.lookup(original.getOperation()));
      inside.setInsertionPoint(read);
      inside.setLoc(read.getLoc());
      SmallVector<Value> subscripts = read.getSubscripts();
      for (auto [subscript, part] : llvm::zip(subscripts, window))
        if (part)
          subscript = inside.add(subscript, -part->min);
      Value element = ReadOp::create(inside, buffer, subscripts, read.getMask());
      if (element.getType() != read.getType())
        element = arith::TruncIOp::create(inside, read.getType(), element);
      read.replaceAllUsesWith(element);
      replaced.push_back(read);
    }
    for (ReadOp read : replaced)
      read.erase();
  }

  /// A truth is stored as a byte.
  Value getStorable(Value original) {
    Value array = mapping.lookup(original);
    if (!cast<ArrayType>(array.getType()).getElementType().isInteger(1))
      return array;
    auto map = MapOp::create(builder, array.getLoc(), getArrayExtents(array), builder.getI8Type());
    auto inside = ImplicitLocOpBuilder::atBlockEnd(array.getLoc(), &map.getBlock());
    Value truth = ReadOp::create(inside, array, map.getIndices());
    YieldOp::create(inside, arith::ExtUIOp::create(inside, inside.getI8Type(), truth).getResult());
    return map.getResult(0);
  }

  /// Their order would otherwise tell which offsets the region was given.
  void sortConstants() {
    SetVector<Operation *> constants;
    kernel.walk([&](Operation *op) {
      for (Value operand : op->getOperands())
        if (auto constant = operand.getDefiningOp<arith::ConstantOp>())
          constants.insert(constant);
    });
    for (Operation *constant : llvm::reverse(constants))
      constant->moveBefore(kernel.getBody(), kernel.getBody()->begin());
  }

  KernelOp kernel;
  SharingBuilder builder;
  const DenseMap<Value, BufferOp> &stores;
  const Starts &starts;
  IndexAnalysis analysis;
  IRMapping mapping;
  DenseSet<Operation *> local;
  DenseSet<Value> written;
  std::map<std::tuple<Operation *, int64_t, SmallVector<int64_t>>, Value> memories;
  DenseMap<unsigned, unsigned> scalars;
};

class Outliner {
public:
  Outliner(KernelOp kernel, const DimensionOrders &orders)
      : kernel(kernel), outputs(cast<ReturnOp>(kernel.getBody()->back())), builder(outputs),
        orders(orders), lastModule(kernel) {
    for (auto [value, buffer] : llvm::zip(outputs.getValues(), outputs.getBuffers()))
      targets[value].push_back(buffer.getDefiningOp<BufferOp>());
  }

  void run(ArrayRef<RegionMaps> regions) {
    for (auto [number, region] : llvm::enumerate(regions))
      for (Node *node : region.computed)
        for (const Node::Input &input : node->inputs)
          if (auto buffer = dyn_cast<BufferOp>(input.definition))
            lastReaders[buffer.getMemory()] = number;

    // A concatenation that is itself a piece has its place before its own pieces get theirs.
    DenseSet<Node *> joined;
    for (const RegionMaps &region : llvm::reverse(regions))
      for (Node *node : region.stored)
        if (llvm::none_of(node->getSources(),
                          [&](Node *source) { return region.computed.contains(source); }) &&
            placePieces(*node))
          joined.insert(node);

    for (auto [number, region] : llvm::enumerate(regions)) {
      auto nodes = llvm::filter_to_vector(region.computed,
                                          [&](Node *node) { return !joined.contains(node); });
      if (nodes.empty())
        continue;
      llvm::sort(nodes, [](Node *a, Node *b) { return a->number < b->number; });
      SmallVector<Assignment> assignments;
      for (Node *node : nodes)
        if (region.stored.contains(node))
          for (Value array : node->map.getResults())
            assign(array, number, assignments);
      buildCall(llvm::map_to_vector(nodes, std::mem_fn(&Node::map)), assignments);
    }
    copyPostponed();
    outputs->setOperands({});
    eraseDeadOps(kernel);
  }

private:
  BufferOp buildWorkspace(Value array) {
    OperandRange extents = getArrayExtents(array);
    Type element = cast<ArrayType>(array.getType()).getElementType();
    if (element.isInteger(1))
      element = builder.getI8Type();
    int64_t bytes = element.getIntOrFloatBitWidth() / 8;
    builder.setLoc(array.getLoc());
    SmallVector<Value> strides(extents.size());
    Value count = builder.index(1);
    for (unsigned dimension : llvm::reverse(orders.at(array.getDefiningOp()))) {
      // Long rows start where TMA and wide accesses need them to.
      constexpr int64_t longRow = 256;
      bool pads = matchInteger(count) == 1 && matchInteger(extents[dimension]) >= longRow;
      strides[dimension] = std::exchange(count, builder.mul(count, extents[dimension]));
      if (pads)
        count = builder.mul(builder.ceilDiv(count, 16 / bytes), 16 / bytes);
    }
    Value memory = WorkspaceOp::create(builder, builder.mul(count, bytes));
    return BufferOp::create(builder, ArrayType::get(extents.size(), element), memory, extents,
                            strides);
  }

  /// Whether `node` is a concatenation, whose pieces are now stored in their places in it.
  bool placePieces(const Node &node) {
    MapOp map = node.map;
    SmallVector<Piece> pieces = node.isOutput ? SmallVector<Piece>() : findPieces(builder, map);
    builder.setInsertionPoint(outputs);
    auto suits = [&](const Piece &piece) {
      unsigned last = orders.at(map).back();
      int64_t bits =
          cast<ArrayType>(piece.array.getType()).getElementType().getIntOrFloatBitWidth();
      // Its rows stay contiguous and aligned.
      return !targets.contains(piece.array) && !stores.contains(piece.array) && bits >= 8 &&
             !piece.dimensions.empty() &&
             piece.dimensions[orders.at(piece.array.getDefiningOp()).back()] == last &&
             piece.origin[last] * bits % 128 == 0 &&
             *matchInteger(map.getExtents()[last]) * bits % 128 == 0;
    };
    if (pieces.empty() || !llvm::all_of(pieces, suits))
      return false;
    BufferOp whole = getWorkspace(map.getResult(0));
    for (auto &[array, dimensions, origin] : pieces) {
      auto strides = llvm::map_to_vector(
          dimensions, [&](unsigned dimension) { return whole.getStrides()[dimension]; });
      stores[array] = BufferOp::create(builder, array.getType(), whole.getMemory(),
                                       getArrayExtents(array), strides);
      int64_t start = starts.lookup(whole);
      for (auto [place, stride] : llvm::zip(origin, whole.getStrides()))
        start += place * *matchInteger(stride) * getElementBytes(whole);
      starts[stores[array]] = start;
    }
    return true;
  }

  BufferOp getWorkspace(Value array) {
    if (!stores.contains(array))
      stores[array] = buildWorkspace(array);
    return stores[array];
  }

  /// An output waits in workspace if a later region needs the old values of its buffer.
  void assign(Value array, size_t region, SmallVector<Assignment> &assignments) {
    if (array.use_empty())
      return;
    size_t first = assignments.size();
    for (BufferOp target : targets.lookup(array)) {
      if (lastReaders.lookup(target.getMemory()) <= region)
        assignments.emplace_back(array, target);
      else
        postponed.emplace_back(array, target);
    }
    if (assignments.size() == first)
      assignments.emplace_back(array, getWorkspace(array));
    stores[array] = assignments[first].second;
  }

  void copyPostponed() {
    SmallVector<MapOp> copies;
    for (auto &[array, target] : postponed) {
      builder.setLoc(array.getLoc());
      copies.push_back(buildMap(builder, getArrayExtents(array), [&](ValueRange indices) {
        return SmallVector{builder.read(array, indices)};
      }));
      array = copies.back().getResult(0);
    }
    if (!copies.empty())
      buildCall(copies, postponed);
  }

  /// The names that `region` has where the equal `known` has others.
  static void pairNames(KernelOp known, KernelOp region, NamedAttrList &names) {
    SmallVector<Location> theirs;
    known.walk([&](Operation *op) { theirs.push_back(op->getLoc()); });
    const Location *next = theirs.begin();
    region.walk([&](Operation *op) {
      StringRef name = getStatementName(*next++);
      if (!name.empty() && !isa<KernelOp>(op->getParentOp()) && !names.get(name))
        names.set(name, cast<NameLoc>(op->getLoc()).getName());
    });
  }

  void buildCall(ArrayRef<MapOp> maps, ArrayRef<Assignment> assignments) {
    OwningOpRef<ModuleOp> module = ModuleOp::create(builder.getUnknownLoc());
    OpBuilder inModule = OpBuilder::atBlockEnd(module->getBody());
    auto region = KernelOp::create(inModule, builder.getUnknownLoc(), "region");
    RegionBuilder built(region, stores, starts);
    built.build(maps, assignments);

    std::string structure = printStructure(region);
    ModuleOp &known = modules[structure];
    if (!known) {
      std::string name;
      llvm::raw_string_ostream(name)
          << "region_" << llvm::format_hex_no_prefix(llvm::xxh3_64bits(structure), 16);
      known = module.release();
      known.setName(name);
      region.setName(StringRef(name).drop_back(8));
      inModule.setInsertionPointAfter(lastModule);
      lastModule = inModule.insert(known);
    }
    NamedAttrList names;
    pairNames(*known.getOps<KernelOp>().begin(), region, names);
    for (auto [number, argument] : llvm::enumerate(built.arguments)) {
      auto parameter = argument.getDefiningOp<ArgumentOp>();
      names.set(
          "'p" + std::to_string(number) + "'",
          builder.getStringAttr(
              "'" + (parameter ? parameter.getName() : getStatementName(argument.getLoc())) + "'"));
    }
    CallOp::create(
        builder, builder.getFusedLoc({kernel.getLoc()}, names.getDictionary(builder.getContext())),
        *known.getName(), built.arguments, built.offsets);
  }

  KernelOp kernel;
  ReturnOp outputs;
  FoldingBuilder builder;
  const DimensionOrders &orders;
  Operation *lastModule;
  /// For a map's result: the outputs that it is assigned to, and where regions read it.
  DenseMap<Value, SmallVector<BufferOp, 1>> targets;
  DenseMap<Value, BufferOp> stores;
  Starts starts;
  /// For an argument, the last region that reads the values that it came with.
  DenseMap<Value, size_t> lastReaders;
  SmallVector<Assignment> postponed;
  /// By their structure.
  llvm::StringMap<ModuleOp> modules;
};

} // namespace

void outlineRegions(KernelOp kernel, ArrayRef<RegionMaps> regions, const DimensionOrders &orders) {
  Outliner(kernel, orders).run(regions);
}

std::string printStructure(Operation *kernel) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  kernel->print(stream, OpPrintingFlags().assumeVerified().useLocalScope().enableDebugInfo(false));
  return text;
}

DictionaryAttr getCallersNames(Operation *call) {
  return cast<DictionaryAttr>(cast<FusedLoc>(call->getLoc()).getMetadata());
}

} // namespace mlir::isaac
