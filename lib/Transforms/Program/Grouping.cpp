#include "Transforms/Program/Grouping.h"

#include "Transforms/Analysis/Contraction.h"
#include "Transforms/Analysis/Maps.h"
#include "Transforms/Program/Membership.h"
#include "Transforms/Program/Partials.h"
#include "dialect/PartialOps.h"
#include "llvm/ADT/BitVector.h"

namespace mlir::isaac {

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
    bool givesParts = false, hasPrimitive = false, hasRepair = false;
    llvm::SmallDenseSet<Value> inputs;
  };

  bool needs(size_t node, size_t other) const {
    return other < nodes[node].needs.size() && nodes[node].needs[other];
  }

  void add(MapOp map);
  void joinProducers(MapOp map, ArrayRef<size_t> producers);
  bool isWorthJoining(const Group::Member &member, const Node &own, const Node &producer);
  static bool fitsLaunch(const Node &lhs, const Node &rhs);
  bool hasNodeBetween(size_t first, size_t second) const;
  void absorb(size_t into, size_t from, ArrayRef<int64_t> axes);
  bool joinSiblings(size_t first, size_t second);

  bool rows;
  IndexAnalysis analysis;
  std::vector<Node> nodes;
  DenseMap<Operation *, size_t> homes;
};

/// Whether one launch could hold both, and stay within its limits.
bool Grouper::fitsLaunch(const Node &lhs, const Node &rhs) {
  // A primitive has no tiles to give parts.
  if ((lhs.givesParts && rhs.loop.isNested) || (rhs.givesParts && lhs.loop.isNested))
    return false;
  // Nor can it hold the loop of a repair.
  if ((lhs.hasRepair && rhs.hasPrimitive) || (rhs.hasRepair && lhs.hasPrimitive))
    return false;
  return lhs.members.size() + rhs.members.size() <= maxMembers && lhs.ops + rhs.ops <= maxOps &&
         canShareLayout(lhs.loop, rhs.loop);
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
  node.givesParts |= absorbed.givesParts;
  node.hasPrimitive |= absorbed.hasPrimitive;
  node.hasRepair |= absorbed.hasRepair;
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
  node.givesParts = map->hasAttr(termsAttrName);
  node.hasPrimitive = bool(getPrimitive(map));
  node.needs.resize(self);
  SetVector<size_t> producers;
  map.walk([&](Operation *op) {
    ++node.ops;
    if (auto reduce = dyn_cast<ReduceOp>(op))
      node.hasRepair |= bool(reduce.getGuard());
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
  joinProducers(map, ranked);
}

/// Whether `member`, alone in its `own` node, should be part of the launch of `producer`.
bool Grouper::isWorthJoining(const Group::Member &member, const Node &own, const Node &producer) {
  // Nothing comes before a product in its launch.
  if (!own.loop.isPlain() || !fitsLaunch(own, producer))
    return false;
  SmallVector<Value> row;
  for (auto [index, axis] : llvm::zip(getVarying(MapOp(member.map).getIndices()), member.axes))
    if (axis == Group::inner)
      row.push_back(index);
  // A block that reduces a row can also write one of about that length.
  double reduced = 1;
  for (Value extent : producer.loop.extents)
    reduced *= double(getUsualMost(analysis, extent));
  return row.empty() || (rows && canWriteRow(member.map, producer.loop) &&
                         countPoints(analysis, row) <= 4 * reduced);
}

/// Puts `map` in the first of the `producers` that it can join, and others in there with it.
void Grouper::joinProducers(MapOp map, ArrayRef<size_t> producers) {
  constexpr size_t mostTwins = 4;
  std::optional<Group::Member> joined;
  for (size_t producer : producers) {
    const Node &home = nodes[homes[map]], &other = nodes[producer];
    std::optional<Group::Member> aligned = alignReader(analysis, map, other);
    if (!aligned || hasNodeBetween(producer, homes[map]))
      continue;
    if (joined) {
      bool areTwins = !getReduction(map) && home.members.size() < mostTwins &&
                      canShareLoop(home.loop, other.loop);
      std::optional<SmallVector<int64_t>> axes = alignProducers(home, *joined, other, *aligned);
      if (axes && (fitsLaunch(home, other) || areTwins))
        absorb(homes[map], producer, *axes);
    } else if (isWorthJoining(*aligned, home, other)) {
      absorb(producer, homes[map], aligned->axes);
      nodes[producer].members.back() = *aligned;
      if (!aligned->interleavings.empty())
        return;
      joined = aligned;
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
    if (!host.loop.isPlain() || !guest.loop.isPlain() || !fitsLaunch(host, guest))
      return false;
    if (std::optional<SmallVector<int64_t>> axes =
            alignSibling(host, host.loop, guest, guest.loop)) {
      absorb(into, from, *axes);
      return true;
    }
  }
  return false;
}

} // namespace

std::vector<Group> formGroups(KernelOp kernel, bool rows) {
  return Grouper(kernel, rows).takeInOrder();
}

} // namespace mlir::isaac
