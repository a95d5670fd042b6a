#include "Transforms/Regions/Flow.h"

#include "mlir/Transforms/RegionUtils.h"

namespace mlir::isaac {

double estimatePoints(IndexAnalysis &analysis, ValueRange extents) {
  constexpr double typicalExtent = 8192;
  double points = 1;
  for (Value extent : extents) {
    Interval range = analysis.getRange(extent);
    points *= std::clamp(std::max(typicalExtent, 2 * double(range.min)), 0.0,
                         std::max(double(range.max), 0.0));
  }
  return points;
}

bool isRead(BufferOp buffer) {
  return llvm::any_of(buffer.getMemory().getUsers(), [](Operation *view) {
    return llvm::any_of(view->getUsers(), llvm::IsaPred<ReadOp>);
  });
}

static bool isUnit(Value index) { return matchInteger(getIndexExtent(index)) == 1; }

std::optional<Factors> Factors::match(MapOp map) {
  std::optional<Factors> found;
  map.walk<WalkOrder::PreOrder>([&](ReduceOp reduce) {
    Dependences outer(llvm::filter_to_vector(getEnclosingIndices(reduce), std::not_fn(isUnit)));
    Dependences summed(reduce.getIndices());
    SmallVector<std::pair<ReadOp, SourceSet>> reads;
    for (ReadOp read : reduce.getOps<ReadOp>()) {
      SourceSet own = outer.get(read.getSubscripts());
      if (!summed.get(read.getSubscripts()) ||
          llvm::is_contained(llvm::make_second_range(reads), own))
        continue;
      for (auto [other, theirs] : reads) {
        if (!(own & ~theirs) || !(theirs & ~own))
          continue;
        auto rank = [](SourceSet set) { return std::pair(-llvm::popcount(set), set); };
        found =
            rank(own & ~theirs) > rank(theirs & ~own) ? Factors{other, read} : Factors{read, other};
        return WalkResult::interrupt();
      }
      reads.emplace_back(read, own);
    }
    return WalkResult::advance();
  });
  return found;
}

namespace {

/// A reduction that reads each element this often is worth feeding from memory.
constexpr double operandReuse = 4;

double getElementBytes(Value array) {
  return std::max(cast<ArrayType>(array.getType()).getElementType().getIntOrFloatBitWidth() / 8,
                  1U);
}

double countInstructions(Operation *op) {
  constexpr double function = 16, division = 8;
  if (isa<arith::DivFOp, FloorDivOp, FloorModOp>(op))
    return division;
  return isa<BuiltinOp>(op) || isa<math::MathDialect>(op->getDialect()) ? function : 1;
}

class NodeSurveyor {
public:
  NodeSurveyor(Node &node, IndexAnalysis &analysis, const DimensionOrders &orders)
      : node(node), analysis(analysis), orders(orders) {
    MapOp map = node.map;
    node.points = estimatePoints(analysis, map.getExtents());
    for (Value array : map.getResults())
      node.bytes += node.points * getElementBytes(array);
    visit(map.getBlock(), node.points);
    node.isCopy = llvm::hasNItems(map.getBlock(), 2) && isa<ReadOp>(map.getBlock().front());
    if (node.kind == Node::Kind::Reduction && Factors::match(map))
      node.kind = Node::Kind::Product;
    for (Node::Input &input : node.inputs)
      input.bytes *= std::min(input.points, input.reads);
  }

private:
  /// Over the indices around `op` that `values` depend on.
  double countDistinct(Operation *op, ValueRange values) {
    SmallVector<Value> indices = getEnclosingIndices(op), extents;
    for (int64_t number : getMembers(Dependences(indices).get(values)))
      extents.push_back(getIndexExtent(indices[number]));
    return estimatePoints(analysis, extents);
  }

  void visit(Block &block, double times) {
    for (Operation &op : block) {
      node.work += countInstructions(&op);
      if (auto read = dyn_cast<ReadOp>(op))
        addRead(read, times);
      auto scope = dyn_cast<IndexScope>(op);
      if (!scope)
        continue;
      node.kind =
          std::max(node.kind, isa<ReduceOp>(op) ? Node::Kind::Reduction : Node::Kind::Indexed);
      SetVector<Value> used;
      getUsedValuesDefinedAbove(op.getRegions(), used);
      double terms =
          countDistinct(&op, used.getArrayRef()) * estimatePoints(analysis, scope.getExtents());
      node.terms = std::max(node.terms, terms);
      visit(scope.getBlock(), terms);
    }
  }

  /// The subscript of the dimension that lies last in memory, or none.
  ValueRange getContiguous(ReadOp read) {
    if (auto buffer = read.getArray().getDefiningOp<BufferOp>()) {
      for (auto [dimension, extent, stride] :
           llvm::enumerate(buffer.getExtents(), buffer.getStrides()))
        if (matchInteger(stride) == 1 && matchInteger(extent) != 1)
          return read.getSubscripts().slice(dimension, 1);
      return {};
    }
    for (unsigned dimension : llvm::reverse(orders.at(read.getArray().getDefiningOp())))
      if (matchInteger(getArrayExtents(read.getArray())[dimension]) != 1)
        return read.getSubscripts().slice(dimension, 1);
    return {};
  }

  void addRead(ReadOp read, double times) {
    Operation *definition = read.getArray().getDefiningOp();
    auto [known, isNew] = numbers.try_emplace(definition, node.inputs.size());
    if (isNew) {
      node.inputs.push_back({.definition = definition,
                             .points = estimatePoints(analysis, getArrayExtents(read.getArray())),
                             .bytes = getElementBytes(read.getArray()),
                             .isAligned = true});
      subscripts.emplace_back();
    }
    Node::Input &input = node.inputs[known->second];
    SmallVector<OperandRange, 1> &places = subscripts[known->second];
    double distinct = countDistinct(read, read.getSubscripts());
    bool isTerm = bool(read->getParentOfType<ReduceOp>());
    input.isOperand |= isTerm && times >= operandReuse * std::min(distinct, input.points);
    if (auto reduce = dyn_cast<ReduceOp>(read->getParentOp()); reduce && distinct == times)
      node.walksRows |= Dependences(reduce.getIndices()).get(getContiguous(read)) != 0;
    auto isComputed = [&](Value subscript) {
      return llvm::all_of(analysis.getForm(subscript).terms.keys(), [](Value atom) {
        return !atom.getDefiningOp() || isa<FloorDivOp, FloorModOp>(atom.getDefiningOp());
      });
    };
    input.isAligned &= !isTerm && !read.getMask() && distinct == node.points &&
                       llvm::all_of(read.getSubscripts(), isComputed);
    constexpr size_t mostPlaces = 8;
    if (llvm::any_of(places,
                     [&](OperandRange at) { return llvm::equal(at, read.getSubscripts()); }))
      return;
    input.reads += times;
    if (places.size() < mostPlaces)
      places.push_back(read.getSubscripts());
  }

  Node &node;
  IndexAnalysis &analysis;
  const DimensionOrders &orders;
  DenseMap<Operation *, size_t> numbers;
  /// For each input, the different places at which it is read.
  SmallVector<SmallVector<OperandRange, 1>> subscripts;
};

/// Of the reads that take no element twice, leaves those aligned that take all of `source`, alone
/// or with a few others.
void settleAlignment(Node &source) {
  constexpr size_t mostChunks = 4;
  double taken = 0;
  SmallVector<Node::Input *> inputs;
  for (Node *user : source.users) {
    inputs.push_back(
        llvm::find_if(user->inputs, [&](auto &input) { return input.source == &source; }));
    taken += inputs.back()->isAligned ? inputs.back()->reads : INFINITY;
  }
  if (taken != source.points || inputs.size() > mostChunks || source.isOutput)
    for (Node::Input *input : inputs)
      input->isAligned &= input->reads == source.points;
}

} // namespace

Flow::Flow(KernelOp kernel, const DimensionOrders &orders) {
  IndexAnalysis analysis;
  DenseMap<Operation *, Node *> nodeOf;
  for (MapOp map : kernel.getOps<MapOp>()) {
    Node &node = nodes.emplace_back(Node{.map = map, .number = nodes.size()});
    NodeSurveyor surveyor(node, analysis, orders);
    for (Node::Input &input : node.inputs)
      input.source = nodeOf.lookup(input.definition);
    for (Node *source : node.getSources())
      source->users.push_back(&node);
    nodeOf[map] = &node;
  }
  auto outputs = cast<ReturnOp>(kernel.getBody()->back());
  for (auto [value, buffer] : llvm::zip(outputs.getValues(), outputs.getBuffers())) {
    Node &node = *nodeOf.at(value.getDefiningOp());
    node.isOutput = true;
    node.isInPlace |= isRead(buffer.getDefiningOp<BufferOp>());
  }
  for (Node &node : nodes)
    settleAlignment(node);
}

} // namespace mlir::isaac
