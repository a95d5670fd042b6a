#include "Transforms/Analysis/Contraction.h"
#include "Transforms/Analysis/Maps.h"
#include "Transforms/Builders/Cleanup.h"
#include "Transforms/Builders/Cloner.h"
#include "Transforms/Indexed/Primitives.h"
#include "Transforms/Passes.h"
#include "Transforms/Program/DecodedProducts.h"
#include "Transforms/Program/Grouping.h"
#include "Transforms/Program/JointFolds.h"
#include "Transforms/Program/Partials.h"
#include "Transforms/Program/Scopes.h"
#include "dialect/Combiner.h"
#include "dialect/PartialOps.h"

namespace mlir::isaac {
#define GEN_PASS_DEF_FUSE
#include "Transforms/Passes.h.inc"

namespace {

Value getMemory(Value array) {
  auto buffer = array.getDefiningOp<BufferOp>();
  return buffer ? buffer.getMemory() : nullptr;
}

/// A map that a rewrite stores lies at its reader's statement, but its element at the one it is of.
Location locateWrite(Value array, Value buffer) {
  Value element =
      getElements(array.getDefiningOp<MapOp>())[cast<OpResult>(array).getResultNumber()];
  bool isOwn = getMemory(buffer).getDefiningOp<ArgumentOp>() || isHostValue(element);
  return isOwn || !element.getDefiningOp() ? array.getLoc() : element.getLoc();
}

/// Turns groups into launches, and the arrays that pass between them into buffers.
class Outliner {
public:
  Outliner(KernelOp kernel, std::vector<Group> groups, Partials partials)
      : kernel(kernel), outputs(cast<ReturnOp>(kernel.getBody()->back())), builder(outputs),
        groups(std::move(groups)), partials(std::move(partials)) {
    for (auto [number, group] : llvm::enumerate(this->groups))
      for (Group::Member &member : group.members)
        homes[member.map] = number;
  }

  void run() {
    for (Group &group : groups)
      outline(group);
    for (auto [value, buffer] : postponed)
      buildCopy(stores[value], buffer);
    outputs->setOperands({});
  }

private:
  /// Takes what a member reads of its own group from registers, and the rest from buffers.
  struct MemberCloner : Cloner {
    MemberCloner(Outliner &outliner, ValueRange from, ValueRange to)
        : Cloner(outliner.builder, from, to), outliner(outliner) {}

    Value cloneRead(ReadOp read) override {
      Value array = read.getArray(), nothing = builder.zero(read.getType());
      if (Value element = outliner.elements.lookup(array))
        return builder.select(cloneMask(read), element, nothing);
      if (auto found = outliner.partials.find(array.getDefiningOp());
          found != outliner.partials.end()) {
        const Partial &partial = found->second;
        SmallVector<Value> all = clone(read.getSubscripts()), subscripts = partial.getKept(all);
        subscripts.insert(subscripts.begin(), all[llvm::countr_zero(partial.combined)]);
        return builder.read(outliner.stores.at(array), subscripts);
      }
      mapping.map(array, outliner.stores.lookup_or(array, array));
      Value stored = Cloner::cloneRead(read);
      return stored.getType() == read.getType()
                 ? stored
                 : builder.make<arith::TruncIOp>(read.getType(), stored);
    }

    Outliner &outliner;
  };

  size_t getHome(Operation *op) { return homes.at(kernel.getBody()->findAncestorOpInBlock(*op)); }
  LaunchOp buildLaunch(ValueRange extents);
  Value maskRepeats(LaunchOp launch, ValueRange subscripts, Value mask);
  void outline(Group &group);
  SmallVector<Value> getDestinations(Value array, const Group &group);
  bool canOverwrite(Value buffer, MapOp writer, const Group &group);
  Value buildWorkspace(Value array);
  void buildCopy(Value from, Value to);

  KernelOp kernel;
  ReturnOp outputs;
  FoldingBuilder builder;
  std::vector<Group> groups;
  Partials partials;
  DenseMap<Operation *, size_t> homes;
  /// For a map's result: the buffer that holds it, and its element in the launch being built.
  DenseMap<Value, Value> stores, elements;
  /// Outputs that wait in workspace, because a later launch needs their buffer's old values.
  SmallVector<std::pair<Value, Value>> postponed;
  unsigned launchCount = 0;
};

LaunchOp Outliner::buildLaunch(ValueRange extents) {
  // PTX names are ASCII.
  std::string entry = "isaac_";
  llvm::copy_if(kernel.getName(), std::back_inserter(entry),
                [](char c) { return llvm::isAlnum(c) || c == '_'; });
  builder.setInsertionPoint(outputs);
  auto launch = LaunchOp::create(builder, entry + "_" + std::to_string(launchCount++), extents);
  builder.setInsertionPointToEnd(&launch.getBlock());
  return launch;
}

Value Outliner::buildWorkspace(Value array) {
  SmallVector<Value> extents = getArrayExtents(array);
  if (auto found = partials.find(array.getDefiningOp()); found != partials.end()) {
    extents = found->second.getKept(extents);
    extents.insert(extents.begin(), found->second.parts);
  }
  Type element = cast<ArrayType>(array.getType()).getElementType();
  if (element.isInteger(1))
    element = builder.getI8Type();
  SmallVector<Value> strides(extents.size());
  Value count = builder.index(1);
  for (size_t dimension : llvm::reverse(llvm::seq(extents.size())))
    strides[dimension] = getUsedDimensions(array) >> dimension & 1
                             ? std::exchange(count, builder.mul(count, extents[dimension]))
                             : builder.index(0);
  Value memory =
      WorkspaceOp::create(builder, builder.mul(count, element.getIntOrFloatBitWidth() / 8));
  return BufferOp::create(builder, ArrayType::get(extents.size(), element), memory, extents,
                          strides);
}

/// Whether `writer` is the last to need the old values of `buffer`, and only where it writes.
bool Outliner::canOverwrite(Value buffer, MapOp writer, const Group &group) {
  auto isRow = [](const Group::Member &member) {
    return llvm::is_contained(member.axes, Group::inner);
  };
  // A value that is written outside an `isaac.each` is held by threads that don't wait for another.
  bool isExclusive =
      llvm::none_of(group.members, isRow) ||
      llvm::any_of(group.members, [&](auto &m) { return m.map == writer && isRow(m); });
  isExclusive &= getVarying(writer.getIndices()).size() >= group.extents.size();
  auto isAtOwnElement = [&](ReadOp read) {
    return llvm::all_of_zip(read.getSubscripts(), writer.getIndices(), [](Value at, Value index) {
      return at == index || matchInteger(getIndexExtent(index)) == 1;
    });
  };
  for (Operation *view : getMemory(buffer).getUsers())
    for (Operation *user : view->getUsers())
      if (auto read = dyn_cast<ReadOp>(user); read && read->getParentOfType<MapOp>())
        if (getHome(read) >= homes[writer] &&
            !(isExclusive && read->getParentOp() == writer && isAtOwnElement(read)))
          return false;
  return true;
}

SmallVector<Value> Outliner::getDestinations(Value array, const Group &group) {
  auto map = array.getDefiningOp<MapOp>();
  SmallVector<Value> destinations;
  bool needsStore = llvm::any_of(array.getUsers(), [&](Operation *user) {
    return user != outputs && getHome(user) != homes[map];
  });
  for (auto [value, buffer] : llvm::zip(outputs.getValues(), outputs.getBuffers())) {
    if (value != array)
      continue;
    if (canOverwrite(buffer, map, group)) {
      destinations.push_back(buffer);
    } else {
      postponed.emplace_back(array, buffer);
      needsStore = true;
    }
  }
  if (needsStore && destinations.empty())
    destinations.push_back(buildWorkspace(array));
  if (needsStore)
    stores[array] = destinations.front();
  return destinations;
}

/// Adds to `mask` that a point is the first of those that have these `subscripts`.
Value Outliner::maskRepeats(LaunchOp launch, ValueRange subscripts, Value mask) {
  SourceSet walked = Dependences(launch.getIndices()).get(subscripts);
  for (auto [axis, index] : llvm::enumerate(launch.getIndices()))
    if (!(walked >> axis & 1))
      mask = builder.conjoin(mask, builder.less(index, builder.index(1)));
  return mask;
}

void Outliner::outline(Group &group) {
  builder.setLoc(group.members.back().map.getLoc());
  builder.setInsertionPoint(outputs);
  DenseMap<Value, SmallVector<Value>> destinations;
  DenseMap<Value, Location> locations;
  for (Group::Member &member : group.members)
    for (Value array : member.map.getResults())
      for (Value buffer : destinations[array] = getDestinations(array, group))
        locations.try_emplace(buffer, locateWrite(array, buffer));

  LaunchOp launch = buildLaunch(group.extents);
  // Members with a row come last, since no member reads them, and share a loop where they can.
  auto members = llvm::to_vector(group.members);
  std::ranges::stable_partition(members,
                                [](auto &m) { return !llvm::is_contained(m.axes, Group::inner); });
  SmallVector<std::tuple<Block *, Value, Value, SmallVector<Value>, Value>> writes;
  for (auto &[map, axes, interleavings] : members) {
    SmallVector<Value> indices(map.getExtents().size(), builder.index(0)), rowExtents;
    SmallVector<Value *> row;
    SmallVector<Value> varying;
    builder.setInsertionPointToEnd(&launch.getBlock());
    for (int64_t axis : axes)
      varying.push_back(axis == Group::inner ? Value() : launch.getIndices()[axis]);
    for (auto [place, quotient, shift] : interleavings)
      varying[place] =
          builder.add(builder.mul(launch.getIndices()[quotient], getIndexExtent(varying[place])),
                      builder.add(varying[place], -shift));
    const Value *next = varying.begin();
    Value inside;
    for (auto [index, extent] : llvm::zip(indices, map.getExtents())) {
      if (matchInteger(extent) == 1)
        continue;
      index = *next++;
      if (!index) {
        row.push_back(&index);
        rowExtents.push_back(extent);
      } else if (!getIndexExtent(index)) {
        inside = builder.conjoin(inside, builder.isWithin(index, extent));
      }
    }
    if (!row.empty()) {
      auto loops = launch.getOps<EachOp>();
      auto same =
          llvm::find_if(loops, [&](EachOp e) { return llvm::equal(e.getExtents(), rowExtents); });
      EachOp each = same != loops.end() ? *same : EachOp::create(builder, rowExtents);
      for (auto [index, value] : llvm::zip(row, each.getIndices()))
        *index = value;
      builder.setInsertionPointToEnd(&each.getBlock());
    }
    MemberCloner cloner(*this, map.getIndices(), indices);
    cloner.keepsInBounds = bool(inside);
    SmallVector<Value> values = cloner.clone(getElements(map));
    if (auto found = partials.find(map); found != partials.end()) {
      auto buffers =
          llvm::map_to_vector(map.getResults(), [&](Value array) { return stores.at(array); });
      PartialOp::create(builder, map.getLoc(),
                        packCombiners(builder.getContext(), found->second.combiners), values,
                        buffers, found->second.getKept(indices),
                        maskRepeats(launch, indices, inside), found->second.rate);
      continue;
    }
    for (auto [array, value] : llvm::zip(map.getResults(), values)) {
      elements[array] = value;
      SourceSet used = getUsedDimensions(array);
      SmallVector<Value> subscripts = indices;
      for (auto [dimension, subscript] : llvm::enumerate(subscripts))
        subscript = used >> dimension & 1 ? subscript : builder.index(0);
      Value mask = maskRepeats(launch, subscripts, inside);
      for (Value buffer : destinations[array])
        writes.emplace_back(builder.getInsertionBlock(), value, buffer, subscripts, mask);
    }
  }
  // Every read of a buffer's old values comes before the first write.
  for (auto &[block, value, buffer, indices, inside] : writes) {
    builder.setInsertionPointToEnd(block);
    if (value.getType().isInteger(1))
      value = builder.make<arith::ExtUIOp>(builder.getI8Type(), value);
    WriteOp::create(builder, locations.at(buffer), value, buffer, indices, inside);
  }
  elements.clear();
}

void Outliner::buildCopy(Value from, Value to) {
  LaunchOp launch = buildLaunch(getArrayExtents(to));
  WriteOp::create(builder, builder.read(from, launch.getIndices()), to, launch.getIndices(),
                  /*mask=*/Value());
}

/// Where an output is a product's results rounded, reductions that round them alike read the
/// output. They would otherwise keep a wider copy in memory.
void readRoundedOutputs(KernelOp kernel) {
  for (Value output : kernel.getBody()->back().getOperands()) {
    auto map = output.getDefiningOp<MapOp>();
    auto rounding = map && map.getNumResults() == 1
                        ? getElements(map).front().getDefiningOp<arith::TruncFOp>()
                        : nullptr;
    auto own = rounding ? rounding.getIn().getDefiningOp<ReadOp>() : nullptr;
    auto source = own ? own.getArray().getDefiningOp<MapOp>() : nullptr;
    if (!source || !hasProduct(source) || own.getMask() ||
        !llvm::equal(own.getSubscripts(), map.getIndices()) ||
        !llvm::equal(source.getExtents(), map.getExtents()))
      continue;
    auto others = llvm::filter_to_vector(own.getArray().getUsers(),
                                         [&](Operation *user) { return user != own; });
    auto isRoundedLater = [&](Operation *user) {
      return isa<ReadOp>(user) &&
             map->isBeforeInBlock(kernel.getBody()->findAncestorOpInBlock(*user)) &&
             llvm::all_of(user->getUsers(), [&](Operation *next) {
               return isa<arith::TruncFOp>(next) &&
                      next->getResult(0).getType() == rounding.getType();
             });
    };
    if (!llvm::all_of(others, isRoundedLater) ||
        llvm::none_of(others, [](Operation *user) { return isa<ReduceOp>(user->getParentOp()); }))
      continue;
    for (auto read : llvm::map_range(others, llvm::CastTo<ReadOp>)) {
      FoldingBuilder builder(read);
      Value narrow = builder.read(output, read.getSubscripts(), read.getMask());
      for (Operation *next : read->getUsers())
        next->getResult(0).replaceAllUsesWith(narrow);
    }
  }
  eraseDeadOps(kernel);
}

struct FusePass : impl::FuseBase<FusePass> {
  using FuseBase::FuseBase;

  void runOnOperation() override {
    for (KernelOp kernel : getOperation().getOps<KernelOp>()) {
      readRoundedOutputs(kernel);
      joinWeighedFolds(kernel);
      Partials separated = partials ? separatePartials(kernel) : Partials();
      if (nest)
        nestReductions(kernel, chain);
      Outliner(kernel, formGroups(kernel, rows), std::move(separated)).run();
      eraseDeadOps(kernel);
      if (failed(writePoints(kernel)))
        return signalPassFailure();
      for (LaunchOp launch : llvm::to_vector(kernel.getOps<LaunchOp>())) {
        if (llvm::any_of(launch.getExtents(), [](Value n) { return matchInteger(n) == 0; })) {
          launch.erase();
          continue;
        }
        if (getPrimitive(launch))
          continue;
        mergeSiblingReductions(launch);
        joinComplexHalves(launch);
        eraseDeadOps(launch);
        collapseIndices(launch);
        joinOddBlocks(launch);
        addVectorRow(launch);
      }
      eraseDeadOps(kernel);
      // Scopes share a read only if they name its view by one value.
      mergeEqualOps(kernel);
      for (LaunchOp launch : llvm::to_vector(kernel.getOps<LaunchOp>()))
        maskFilteredReads(launch);
      eraseDeadOps(kernel);
    }
  }
};

} // namespace
} // namespace mlir::isaac
