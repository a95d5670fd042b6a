// Finds the loops that must or should be in one region.

#include "Transforms/Program/Partials.h"
#include "Transforms/Regions/Steps.h"
#include "dialect/Contains.h"

#include <map>

namespace mlir::isaac {
namespace {

using Kind = Node::Kind;

/// How far a look back from one map goes, which keeps the time linear.
constexpr size_t maxSliceNodes = 48, maxJoinDistance = 512;
constexpr size_t maxMembers = 12;
/// A chain of elementwise maps is cut after about this many instructions.
constexpr double maxChainWork = 1024;
constexpr double farLarger = 8;

//===------------------------------------------------------------------------------------------===//
// What is never stored
//===------------------------------------------------------------------------------------------===//

/// Whether `user` has far fewer points than its `source`.
bool shrinks(const Node &user, const Node &source) { return 4 * user.points <= source.points; }

/// Marks what is far larger than all that it is made from and all that is made from it. Gives, for
/// each node, the points of the largest array that computing it would read.
std::vector<double> markBulges(Flow &flow) {
  std::vector<double> before(flow.nodes.size()), after(flow.nodes.size());
  for (Node &node : llvm::reverse(flow.nodes)) {
    double &most = after[node.number] = node.isOutput ? node.points : 0;
    for (Node *user : node.users)
      most = std::max(most, user->isPointwise() && !shrinks(*user, node) ? after[user->number]
                                                                         : user->points);
  }
  for (Node &node : flow.nodes) {
    double most = 0;
    for (const Node::Input &input : node.inputs)
      most = std::max(most, input.source ? before[input.source->number] : input.points);
    node.isTransient = node.kind != Kind::Indexed && 4 * after[node.number] <= node.points &&
                       node.points > 0 && farLarger * most <= node.points;
    before[node.number] = node.isTransient || node.kind == Kind::Elementwise
                              ? std::min(most, node.points)
                              : node.points;
  }
  return before;
}

/// If `weights` of the sum `weighed` are a softmax, marks them and the scores behind them. These
/// may be small, and it is still better to find the maximum as the sum goes.
void markSoftmax(Node &weighed, Node &weights) {
  SetVector<Node *> slice;
  slice.insert(&weighed);
  slice.insert(&weights);
  bool hasMaximum = false, hasExponential = false;
  for (size_t next = 0; next < std::min(slice.size(), maxSliceNodes); ++next) {
    Node &node = *slice[next];
    if (next > 0 && node.terms > weights.points)
      continue;
    hasExponential |= containsOp<math::ExpOp>(node.map) || containsOp<math::Exp2Op>(node.map);
    hasMaximum |= containsOp<ReduceOp>(node.map, [](ReduceOp reduce) {
      return llvm::any_of(reduce.getCombiners(),
                          [](Combiner c) { return c == Combiner::Max || c == Combiner::SumExp; });
    });
    for (Node *source : node.getSources())
      if ((next > 0 && source->points == weights.points) ||
          (source->points < weights.points &&
           (source->terms == weights.points || source->kind == Kind::Elementwise)))
        slice.insert(source);
  }
  if (!hasMaximum || !hasExponential)
    return;
  auto scores = llvm::filter_to_vector(llvm::drop_begin(slice), [&](Node *node) {
    return node->points == weights.points && !node->isOutput && node->kind != Kind::Indexed;
  });
  llvm::sort(scores, [](Node *a, Node *b) { return a->number > b->number; });
  for (Node *node : scores)
    node->isTransient |= llvm::all_of(node->users, [&](Node *user) {
      return slice.contains(user) &&
             (user == &weighed || user->isTransient || user->points < weights.points);
    });
}

/// Marks a wide product, with its epilogue, whose only use is as the operand of a narrow one. The
/// search may then keep it in registers.
void markChain(Node &product) {
  constexpr double widerFactor = 4, mostColumns = 256;
  SmallVector<Node *> chain{&product};
  auto hasOneUser = [](Node *node) { return !node->isOutput && node->users.size() == 1; };
  while (hasOneUser(chain.back()) && chain.back()->users[0]->kind == Kind::Elementwise &&
         chain.back()->users[0]->points == product.points)
    chain.push_back(chain.back()->users[0]);
  if (!hasOneUser(chain.back()))
    return;
  Node &next = *chain.back()->users[0];
  bool isWider = llvm::all_of(product.inputs, [&](const Node::Input &input) {
    return widerFactor * input.points <= product.points;
  });
  if (isWider && next.kind == Kind::Product && widerFactor * next.points <= product.points &&
      next.terms <= mostColumns * product.points)
    for (Node *node : chain)
      node->isTransient = true;
}

void markTransients(Flow &flow) {
  std::vector<double> before = markBulges(flow);
  for (Node &node : flow.nodes)
    for (const Node::Input &input : node.inputs)
      if (input.isOperand && input.source && !input.source->isTransient)
        markSoftmax(node, *input.source);
  for (Node &node : flow.nodes)
    if (node.kind == Kind::Product)
      markChain(node);
  // A mask of scores stays a formula, in which the passes can see what it rules out.
  for (Node &node : llvm::reverse(flow.nodes))
    node.isTransient |= node.kind == Kind::Elementwise && !node.isOutput &&
                        farLarger * before[node.number] <= node.points &&
                        llvm::all_of(node.users, std::mem_fn(&Node::isTransient));
}

//===------------------------------------------------------------------------------------------===//
// Clusters
//===------------------------------------------------------------------------------------------===//

class Clusterer {
public:
  explicit Clusterer(Flow &flow) : unitOf(flow.nodes.size()), chainWork(flow.nodes.size()) {
    for (Node &node : flow.nodes) {
      Unit &unit = units.emplace_back(Unit{.nodes = {&node}, .place = order.size()});
      order.push_back(unitOf[node.number] = &unit);
      if (startsRegion(node)) {
        unit.members.push_back(&node);
        joinPartners(node);
        joinHost(node);
      } else if (!node.isTransient) {
        joinSummands(node);
      }
    }
  }

  std::vector<Cluster> takeClusters() {
    std::vector<Cluster> clusters;
    for (Unit *unit : order)
      if (!unit->members.empty())
        clusters.push_back(std::move(unit->members));
    return clusters;
  }

private:
  /// A cluster with the maps between its members, or one other map.
  struct Unit {
    SmallVector<Node *, 1> nodes;
    Cluster members;
    size_t place = 0;
  };

  /// Why two loops should share a region.
  enum class Bond : uint8_t {
    /// They need the same transient, which is worth reordering other clusters for.
    Transient,
    /// One can take the other's data or results from registers.
    Rows,
    /// They are independent, and can share a loop.
    Siblings,
  };

  bool startsRegion(Node &node) {
    if (node.isTransient)
      return false;
    double work = 0;
    bool picks = false;
    for (Node *source : node.getSources()) {
      work = std::max(work, chainWork[source->number]);
      picks |= source->isTransient && source->kind != Kind::Elementwise && shrinks(node, *source);
    }
    work += node.work;
    bool starts = node.kind != Kind::Elementwise || picks || work > maxChainWork;
    chainWork[node.number] = starts ? 0 : work;
    return starts;
  }

  bool isMember(const Node &node) {
    return llvm::is_contained(unitOf[node.number]->members, &node);
  }

  /// Adds the short reductions to one value that the operands of `node` are made with.
  void findStatistics(Node &node, SetVector<Node *> &found) {
    for (const Node::Input &input : node.inputs) {
      if (!input.isOperand || !input.source || input.points > maxRepeatedTerms)
        continue;
      SetVector<Node *> slice;
      slice.insert(input.source);
      for (size_t next = 0; next < std::min(slice.size(), maxSliceNodes); ++next) {
        Node &each = *slice[next];
        if (!isMember(each))
          slice.insert_range(each.getSources());
        else if (each.kind == Kind::Reduction && each.points == 1 && each.terms == input.points)
          found.insert(&each);
      }
    }
  }

  /// Joins the latest loops that need a transient of `node`, or that walk the same data as it does.
  void joinPartners(Node &node) {
    SetVector<Node *> slice, sharers, partners, siblings;
    auto meet = [&](Operation *shared, double points, double terms, SetVector<Node *> &found) {
      if (Node *last = std::exchange(lastReaders[{shared, points, terms}], &node); last != &node)
        if (last)
          found.insert(last);
    };
    auto isPooled = [&](const Node::Input &input) {
      return input.reads == node.terms && node.points < input.points && input.points < node.terms &&
             node.terms < leastRidingTerms * node.points;
    };
    slice.insert(&node);
    bool hasTransient = false;
    for (size_t next = 0; next < std::min(slice.size(), maxSliceNodes); ++next)
      for (const Node::Input &input : slice[next]->inputs) {
        Node *source = input.source;
        bool isTransient = source && source->isTransient;
        if (isTransient && (source->kind != Kind::Elementwise || source->points >= node.terms))
          hasTransient = true, meet(input.definition, 0, 0, sharers);
        else if (node.kind == Kind::Reduction && (input.points == node.terms || isPooled(input)))
          meet(input.definition, node.points, node.terms, partners);
        if (isTransient || (source && !isMember(*source) && 4 * source->points >= node.terms))
          slice.insert(source);
      }
    for (const Node::Input &input : node.inputs)
      if (input.isOperand && !hasTransient &&
          (node.kind == Kind::Product || input.points * node.points == node.terms))
        meet(input.definition, node.points, -node.terms, siblings);

    if (node.kind == Kind::Reduction)
      findStatistics(node, partners);

    for (Node *sharer : sharers)
      join(*sharer, node, Bond::Transient);
    for (Node *partner : partners)
      join(*partner, node, Bond::Rows);
    for (Node *sibling : siblings)
      if (llvm::equal(sibling->map.getExtents(), node.map.getExtents()))
        join(*sibling, node, Bond::Siblings);
  }

  /// Joins an ordinary reduction to the last loop that makes its terms, or that walks the rows
  /// which it crosses. The search can then have it ride in that one's launch.
  void joinHost(Node &node) {
    if (node.kind != Kind::Reduction || node.terms < leastRidingTerms * node.points)
      return;
    bool isRow = node.walksRows && node.terms <= longestWholeRow * node.points;
    Node *host = nullptr;
    auto consider = [&](Node *other) {
      if (other && (!host || unitOf[host->number]->place < unitOf[other->number]->place))
        host = other;
    };
    SetVector<Node *> slice;
    slice.insert(&node);
    for (size_t next = 0; next < std::min(slice.size(), maxSliceNodes); ++next)
      for (const Node::Input &input : slice[next]->inputs) {
        Node *source = input.source;
        if (source && source->isTransient && source->kind != Kind::Elementwise)
          return;
        if (input.points != node.terms || input.reads != node.terms)
          continue;
        if (isRow)
          rowWalkers[input.definition] = &node;
        else
          consider(rowWalkers.lookup(input.definition));
        if (source && !isMember(*source))
          slice.insert(source);
        else if (source && source->kind != Kind::Indexed)
          consider(source);
      }
    if (isRow || !host)
      return;
    join(*host, node, Bond::Rows);
    node.rides = unitOf[host->number] == unitOf[node.number];
  }

  /// Joins two products of one size whose results go only into `node`, so that neither is stored.
  void joinSummands(Node &node) {
    SmallVector<Node *> products;
    for (const Node::Input &input : node.inputs) {
      Node *source = input.isAligned ? input.source : nullptr;
      for (size_t steps = 0; source && source->users.size() == 1 && !source->isOutput && steps < 4;
           ++steps) {
        if (source->kind == Kind::Product && !source->isTransient)
          products.push_back(source);
        const auto *next = llvm::find_if(
            source->inputs, [](const Node::Input &own) { return own.isAligned && own.source; });
        source = source->kind == Kind::Elementwise && next != source->inputs.end() ? next->source
                                                                                   : nullptr;
      }
    }
    if (products.size() == 2 && products[0]->terms == products[1]->terms)
      join(*products[0], *products[1], Bond::Siblings);
  }

  /// Makes one unit of two, unless another cluster would have to run in the middle of it.
  void join(Node &one, Node &other, Bond bond) {
    size_t mostMembers = bond == Bond::Siblings ? maxSiblingProducts : maxMembers;
    auto [first, second] = std::minmax(unitOf[one.number], unitOf[other.number],
                                       [](Unit *a, Unit *b) { return a->place < b->place; });
    Unit *early = first, *late = second;
    if (early == late || late->place - early->place > maxJoinDistance ||
        early->members.size() + late->members.size() > mostMembers)
      return;
    SmallVector<Unit *> between(&order[early->place + 1], &order[late->place]);
    auto getNeeds = [&](Unit *unit) {
      SmallVector<Unit *> needs;
      for (Node *node : unit->nodes)
        for (Node *source : node->getSources())
          needs.push_back(unitOf[source->number]);
      return needs;
    };
    DenseSet<Unit *> follows{early}, precedes;
    auto needsEarly = [&](Unit *unit) {
      return llvm::any_of(getNeeds(unit), [&](Unit *need) { return follows.contains(need); });
    };
    for (Unit *unit : between)
      if (needsEarly(unit))
        follows.insert(unit);
    if (bond == Bond::Siblings && needsEarly(late))
      return;
    precedes.insert_range(getNeeds(late));
    for (Unit *unit : llvm::reverse(between)) {
      if (!precedes.contains(unit))
        continue;
      if (!unit->members.empty() && (follows.contains(unit) || bond != Bond::Transient))
        return;
      precedes.insert_range(getNeeds(unit));
    }

    SmallVector<Unit *> ahead, behind{early}, inside;
    for (Unit *unit : between)
      (!precedes.contains(unit) ? behind : follows.contains(unit) ? inside : ahead).push_back(unit);
    inside.push_back(late);
    for (Unit *unit : inside) {
      for (Node *node : unit->nodes)
        unitOf[node->number] = early;
      early->nodes.append(unit->nodes);
      early->members.append(unit->members);
    }
    size_t start = early->place;
    behind.append(order.begin() + ptrdiff_t(late->place) + 1, order.end());
    order.resize(start);
    for (Unit *unit : llvm::concat<Unit *>(ahead, behind)) {
      unit->place = order.size();
      order.push_back(unit);
    }
  }

  std::deque<Unit> units;
  /// Each comes after those that it needs.
  std::vector<Unit *> order;
  /// By the numbers of the nodes.
  std::vector<Unit *> unitOf;
  std::vector<double> chainWork;
  /// For an array, the last reduction of its rows.
  DenseMap<Operation *, Node *> rowWalkers;
  /// By what is read, and the points and terms of the reader where they must agree.
  std::map<std::tuple<Operation *, double, double>, Node *> lastReaders;
};

} // namespace

std::vector<Cluster> formClusters(Flow &flow) {
  markTransients(flow);
  return Clusterer(flow).takeClusters();
}

} // namespace mlir::isaac
