#include "Transforms/Program/Groups.h"

#include "Transforms/Analysis/Access.h"
#include "Transforms/Analysis/Contraction.h"
#include "Transforms/Analysis/Fold.h"
#include "Transforms/Indexed/Primitives.h"
#include "dialect/TileOps.h"
#include "llvm/ADT/BitVector.h"

namespace mlir::isaac {

SmallVector<Value> getVarying(ValueRange indices) {
  return llvm::filter_to_vector(
      indices, [](Value index) { return matchInteger(getIndexExtent(index)) != 1; });
}

double countPoints(IndexAnalysis &analysis, ValueRange indices) {
  double count = 1;
  for (Value index : indices)
    count *= double(analysis.getRange(index).max) + 1;
  return count;
}

LoopKind LoopKind::of(MapOp map) {
  LoopKind kind;
  // Only an epilogue can join it, as for a nest of reductions.
  if (IndexScope primitive = getPrimitive(map))
    return {primitive.getExtents(), nullptr, /*isNested=*/true};
  map.walk([&](ReduceOp reduce) {
    if (reduce.getGuard())
      return;
    kind.isNested |= isa<ReduceOp>(reduce->getParentOp());
    kind.extents = reduce.getExtents();
    if (std::optional<Contraction> contraction = Contraction::match(reduce))
      kind.operandType = contraction->sums[0][0].lhs.getType();
  });
  return kind;
}

namespace {

/// Limits on one launch, which keep its registers and its compile time in bounds.
constexpr size_t maxMembers = 16, maxOps = 2048;

class Grouper {
public:
  Grouper(KernelOp kernel, bool rows) : rows(rows) {
    for (MapOp map : kernel.getOps<MapOp>())
      add(map);
    for (size_t second = 0; second < nodes.size(); ++second)
      for (size_t first = second > maxMembers ? second - maxMembers : 0; first < second; ++first)
        if (joinSiblings(first, second))
          break;
  }

  std::vector<Group> takeInOrder() {
    // A group needs strictly more than any group that it needs.
    llvm::erase_if(nodes, [](const Node &node) { return node.members.empty(); });
    llvm::stable_sort(nodes, [](auto &a, auto &b) { return a.needs.count() < b.needs.count(); });
    std::vector<Group> groups(nodes.begin(), nodes.end());
    for (Group &group : groups)
      llvm::sort(group.members, [](auto &a, auto &b) { return a.map->isBeforeInBlock(b.map); });
    return groups;
  }

private:
  struct Node : Group {
    /// The nodes that must run first, directly or not.
    llvm::BitVector needs;
    LoopKind loop;
    size_t ops = 0;
    llvm::SmallDenseSet<Value> inputs;
  };

  bool needs(size_t node, size_t other) const {
    return other < nodes[node].needs.size() && nodes[node].needs[other];
  }

  void add(MapOp map);
  std::optional<Group::Member> align(MapOp map, ReadOp read, const Group::Member &source);
  std::optional<Group::Member> align(MapOp map, size_t producer);
  bool canShareLaunch(const Node &lhs, const Node &rhs) const;
  bool hasNodeBetween(size_t first, size_t second) const;
  void absorb(size_t into, size_t from, ArrayRef<int64_t> axes);
  bool joinSiblings(size_t first, size_t second);

  bool rows;
  IndexAnalysis analysis;
  std::vector<Node> nodes;
  DenseMap<Operation *, size_t> homes;
};

/// `map` as a member of the group of `source`, if `read` takes the element that is then at hand.
std::optional<Group::Member> Grouper::align(MapOp map, ReadOp read, const Group::Member &source) {
  SmallVector<Value> indices = getVarying(map.getIndices()), subscripts, extents;
  SourceSet used = getUsedDimensions(read.getArray());
  for (auto [dimension, subscript, extent] :
       llvm::enumerate(read.getSubscripts(), MapOp(source.map).getExtents()))
    if (matchInteger(extent) != 1)
      subscripts.push_back(used >> dimension & 1 ? subscript : Value()), extents.push_back(extent);
  if (!source.interleavings.empty() || llvm::is_contained(source.axes, Group::inner) ||
      source.map->hasAttr(storedAttrName))
    return std::nullopt;

  Group::Member member{map, SmallVector<int64_t>(indices.size(), Group::inner)};
  auto findPlace = [&](Value index) {
    return size_t(llvm::find(indices, index) - indices.begin());
  };
  for (size_t dimension = 0; dimension < subscripts.size(); ++dimension) {
    if (!subscripts[dimension])
      continue;
    size_t place = findPlace(subscripts[dimension]);
    if (getIndexExtent(subscripts[dimension]) != extents[dimension]) {
      // It may be an index's quotient, with the remainder next.
      int64_t quotient = source.axes[dimension++];
      if (read.getMask() || dimension == subscripts.size() || !subscripts[dimension] ||
          !matchInteger(extents[dimension]))
        return std::nullopt;
      LinearForm whole =
          analysis.getForm(subscripts[dimension])
              .add(analysis.getForm(subscripts[dimension - 1]), *matchInteger(extents[dimension]));
      analysis.recombine(whole);
      if (whole.terms.size() != 1 || whole.terms.front().second != 1)
        return std::nullopt;
      place = findPlace(whole.terms.front().first);
      member.interleavings.push_back({place, quotient, whole.constant});
    }
    if (place == indices.size() || member.axes[place] != Group::inner)
      return std::nullopt;
    member.axes[place] = source.axes[dimension];
  }
  if (!member.interleavings.empty() && llvm::is_contained(member.axes, Group::inner))
    return std::nullopt;
  return member;
}

/// `map` as a member of the producer, if all its reads of that group agree on how.
std::optional<Group::Member> Grouper::align(MapOp map, size_t producer) {
  std::optional<Group::Member> agreed;
  // A read of a result that lacks some indices says nothing of those.
  SmallVector<Group::Member> partial;
  WalkResult walk = map.walk([&](ReadOp read) {
    auto *source = llvm::find_if(nodes[producer].members, [&](const Group::Member &candidate) {
      return candidate.map == read.getArray().getDefiningOp();
    });
    if (source == nodes[producer].members.end())
      return WalkResult::advance();
    std::optional<Group::Member> member = align(map, read, *source);
    if (member && ~getUsedDimensions(read.getArray())) {
      partial.push_back(*member);
      return WalkResult::advance();
    }
    if (!member || (agreed && (member->axes != agreed->axes ||
                               member->interleavings != agreed->interleavings)))
      return WalkResult::interrupt();
    agreed = member;
    return WalkResult::advance();
  });
  if (!agreed && !partial.empty() && !llvm::is_contained(partial.front().axes, Group::inner))
    agreed = partial.front();
  auto agrees = [&](const Group::Member &member) {
    return member.interleavings.empty() && agreed->interleavings.empty() &&
           llvm::all_of_zip(member.axes, agreed->axes, [](int64_t own, int64_t axis) {
             return own == axis || own == Group::inner;
           });
  };
  return !walk.wasInterrupted() && agreed && llvm::all_of(partial, agrees) ? agreed : std::nullopt;
}

bool Grouper::canShareLaunch(const Node &lhs, const Node &rhs) const {
  if (lhs.members.size() + rhs.members.size() > maxMembers || lhs.ops + rhs.ops > maxOps)
    return false;
  return lhs.loop.extents.empty() || rhs.loop.extents.empty() ||
         (lhs.loop.isPlain() && rhs.loop.isPlain());
}

bool Grouper::hasNodeBetween(size_t first, size_t second) const {
  return llvm::any_of(nodes[second].needs.set_bits(),
                      [&](size_t node) { return needs(node, first); });
}

/// `axes` gives the axis of `into` for each axis of `from`.
void Grouper::absorb(size_t into, size_t from, ArrayRef<int64_t> axes) {
  Node absorbed = std::exchange(nodes[from], {}), &node = nodes[into];
  for (Group::Member &member : absorbed.members) {
    for (int64_t &axis : member.axes)
      axis = axis == Group::inner ? axis : axes[axis];
    for (Group::Interleaving &interleaving : member.interleavings)
      interleaving.quotient = axes[interleaving.quotient];
    homes[member.map] = into;
    node.members.push_back(member);
  }
  if (node.loop.extents.empty())
    node.loop = absorbed.loop;
  node.ops += absorbed.ops;
  node.inputs.insert_range(absorbed.inputs);
  node.needs |= absorbed.needs;
  node.needs.resize(nodes.size());
  node.needs.reset(into).reset(from);
  for (size_t other = 0; other < nodes.size(); ++other)
    if (needs(other, into) || needs(other, from)) {
      nodes[other].needs |= node.needs;
      nodes[other].needs.set(into).reset(from);
    }
}

void Grouper::add(MapOp map) {
  size_t self = nodes.size();
  Node &node = nodes.emplace_back();
  SmallVector<Value> indices = getVarying(map.getIndices());
  node.extents = llvm::map_to_vector(indices, getIndexExtent);
  node.members = {{map, llvm::to_vector(llvm::seq(int64_t(indices.size())))}};
  node.loop = LoopKind::of(map);
  node.needs.resize(self);
  SetVector<size_t> producers;
  map.walk([&](Operation *op) {
    ++node.ops;
    if (auto read = dyn_cast<ReadOp>(op)) {
      node.inputs.insert(read.getArray());
      if (auto home = homes.find(read.getArray().getDefiningOp()); home != homes.end())
        producers.insert(home->second);
    }
  });
  // A scatter writes in place only if it comes after all that needs the old values.
  if (map->hasAttr(storedAttrName) && getPrimitive(map))
    for (ReadOp old : map.getOps<ReadOp>())
      for (Operation *reader : old.getArray().getUsers())
        if (auto home = homes.find(reader->getParentOfType<MapOp>()); home != homes.end())
          producers.insert(home->second);
  for (size_t producer : producers)
    node.needs.set(producer) |= nodes[producer].needs;
  homes[map] = self;

  // Products first, since their results are the dearest to store, and then the widest.
  SmallVector<size_t> ranked = llvm::to_vector(producers);
  auto merit = [&](size_t producer) {
    return std::pair(nodes[producer].extents.size(), !nodes[producer].loop.isPlain());
  };
  llvm::stable_sort(ranked, [&](size_t a, size_t b) { return merit(a) > merit(b); });
  SmallVector<int64_t> ownAxes;
  for (size_t producer : ranked) {
    std::optional<Group::Member> aligned = align(map, producer);
    const Node &home = nodes[homes[map]], &other = nodes[producer];
    if (!aligned || hasNodeBetween(producer, homes[map]))
      continue;
    ArrayRef<int64_t> axes = aligned->axes;
    if (homes[map] != self) {
      // A second producer joins the first if they see the same indices, and can share one loop.
      SmallVector<int64_t> translation(other.extents.size());
      bool agree = aligned->interleavings.empty() && home.extents.size() == other.extents.size() &&
                   axes.size() - llvm::count(axes, Group::inner) == other.extents.size() &&
                   llvm::all_of_zip(axes, ownAxes, [&](int64_t theirs, int64_t ours) {
                     if (theirs != Group::inner)
                       translation[theirs] = ours;
                     return (theirs == Group::inner) == (ours == Group::inner);
                   });
      bool areTwins = !home.loop.isNested && !other.loop.isNested &&
                      home.loop.operandType == other.loop.operandType &&
                      home.loop.extents == other.loop.extents && home.members.size() < 4;
      bool feedsOnlyMap = llvm::all_of(home.members, [&](const Group::Member &member) {
        return member.map == map || llvm::none_of(other.members, [&](const Group::Member &source) {
                 return llvm::any_of(source.map->getUsers(),
                                     [&](Operation *user) { return member.map->isAncestor(user); });
               });
      });
      if (agree && feedsOnlyMap &&
          (canShareLaunch(home, other) || (areTwins && !getReduction(map))))
        absorb(homes[map], producer, translation);
      continue;
    }
    // A block that reduces a row can also write one of about that length.
    SmallVector<Value> row;
    for (auto [index, axis] : llvm::zip(indices, axes))
      if (axis == Group::inner)
        row.push_back(index);
    double reduced = 1;
    for (Value extent : other.loop.extents)
      reduced *= double(analysis.getRange(extent).max);
    bool fitsRow = rows && !getReduction(map) && other.loop.isPlain() &&
                   !other.loop.extents.empty() && countPoints(analysis, row) <= 4 * reduced;
    bool wouldPrecedeProduct = !home.loop.isPlain();
    if ((row.empty() || fitsRow) && !wouldPrecedeProduct && canShareLaunch(home, other)) {
      absorb(producer, self, axes);
      nodes[producer].members.back() = *aligned;
      if (!aligned->interleavings.empty())
        return;
      ownAxes = aligned->axes;
    }
  }
}

/// Joins independent groups that read the same array, so that it is read once.
bool Grouper::joinSiblings(size_t first, size_t second) {
  if (needs(first, second) || needs(second, first) ||
      llvm::none_of(nodes[first].inputs, [&](Value x) { return nodes[second].inputs.contains(x); }))
    return false;
  for (auto [into, from] : {std::pair(first, second), {second, first}}) {
    const Node &host = nodes[into], &guest = nodes[from];
    if (!host.loop.isPlain() || !guest.loop.isPlain() || !canShareLaunch(host, guest))
      return false;
    // Interleaved indices are made of the launch's own, and not of a row's.
    bool canBeRow = guest.loop.extents.empty() && llvm::all_of(guest.members, [](const auto &m) {
                      return m.interleavings.empty();
                    });
    for (Group::Member member : host.members) {
      bool isRow = llvm::is_contained(member.axes, Group::inner);
      if (member.interleavings.empty() &&
          llvm::map_to_vector(getVarying(member.map.getIndices()), getIndexExtent) ==
              guest.extents &&
          (isRow ? canBeRow
                 : guest.loop.extents.empty() || guest.loop.extents == host.loop.extents)) {
        absorb(into, from, member.axes);
        return true;
      }
    }
  }
  return false;
}

} // namespace

std::vector<Group> formGroups(KernelOp kernel, bool rows) {
  return Grouper(kernel, rows).takeInOrder();
}

} // namespace mlir::isaac
