// Decides which elementwise maps are stored, and by which region. The others are computed again by
// each region that needs them.
//
// A map is *anchored* in the last cluster that it depends on if it can be part of that one's
// launch: as a product's epilogue, or as the row that a norm writes. Storing it there costs only
// its bytes. Any other would need a launch of its own. Costs are in bytes of traffic.

#include "Transforms/Regions/Steps.h"

namespace mlir::isaac {
namespace {

using Kind = Node::Kind;

constexpr double mebibyte = 1 << 20;
/// What memory could have moved in the time that a launch or an instruction takes.
constexpr double launchCost = 4 * mebibyte, instructionCost = 0.1;
/// A tile computes a broadcast value once for about this many uses.
constexpr double broadcastSharing = 8;
/// A formula of more maps is stored, without a look at the rest.
constexpr size_t maxPricedNodes = 64;
constexpr size_t maxCountedReaders = 32;
/// Limits on the independent small regions that become one.
constexpr size_t maxBatched = 24;
constexpr double maxBatchedBytes = 64 * mebibyte;

struct Draft : RegionMaps {
  /// The number of its cluster, or of the one that it comes before.
  int64_t place = 0;
  bool isCluster = false;
  /// Among those that come before one cluster.
  size_t sequence = 0;
};

class Chooser {
public:
  Chooser(Flow &flow, ArrayRef<Cluster> clusters) : clusters(clusters), states(flow.nodes.size()) {
    for (auto [place, cluster] : llvm::enumerate(clusters)) {
      drafts.push_back({{}, int64_t(place), /*isCluster=*/true});
      for (Node *member : cluster)
        at(*member) = {.latest = int64_t(place), .isMember = true, .isAnchored = true};
    }
    for (Node &node : flow.nodes)
      findAnchor(node);
    for (Node &node : llvm::reverse(flow.nodes))
      findReaders(node);

    // An output is stored as soon as it can be, unless it would overwrite what others still read.
    std::vector<SmallVector<Node *>> outputs(clusters.size() + 1);
    for (Node &node : flow.nodes)
      if (node.isOutput)
        outputs[node.isInPlace && at(node).latest < 0 ? clusters.size() : at(node).latest + 1]
            .push_back(&node);
    for (size_t place = 0; place <= clusters.size(); ++place) {
      for (Node *output : outputs[place])
        storeOutput(*output, int64_t(place));
      if (place < clusters.size())
        for (Node *member : clusters[place])
          compute(*member, drafts[place], member->points);
    }
  }

  std::vector<RegionMaps> takeRegions();

private:
  struct State {
    /// The last cluster that it depends on, or -1.
    int64_t latest = -1;
    bool isMember = false, isAnchored = false;
    /// The terms of the ordinary reduction that it is anchored at, if any.
    double rowTerms = 0;
    /// The other clusters that would compute it, if only outputs were stored. One of those that
    /// has no cluster counts as a negative one.
    llvm::SmallSetVector<int64_t, 2> readers;
    Draft *home = nullptr;
  };

  State &at(const Node &node) { return states[node.number]; }

  void findAnchor(Node &node) {
    State &state = at(node);
    if (state.isMember) {
      state.rowTerms = node.kind == Kind::Reduction && !node.rides ? node.terms : 0;
      return;
    }
    for (Node *source : node.getSources())
      state.latest = std::max(state.latest, at(*source).latest);
    state.isAnchored = state.latest >= 0 && !node.isTransient;
    for (const Node::Input &input : node.inputs) {
      if (!input.source || at(*input.source).latest != state.latest)
        continue;
      const State &source = at(*input.source);
      state.rowTerms = std::max(state.rowTerms, source.rowTerms);
      bool isRow = node.points == source.rowTerms && input.points < node.points;
      state.isAnchored &=
          input.source->isTransient || (source.isAnchored && (input.isAligned || isRow));
    }
  }

  void findReaders(Node &node) {
    State &state = at(node);
    auto add = [&](int64_t cluster) {
      if (state.readers.size() < maxCountedReaders &&
          !(state.isAnchored && cluster == state.latest))
        state.readers.insert(cluster);
    };
    for (Node *user : node.users) {
      const State &theirs = at(*user);
      if (theirs.isMember || (theirs.isAnchored && theirs.latest != state.latest))
        add(theirs.latest);
      else if (user->isOutput && !user->isInPlace)
        add(theirs.isAnchored ? theirs.latest : -1 - int64_t(user->number));
      else
        llvm::for_each(theirs.readers, add);
    }
  }

  double countReaders(const Node &node) {
    return double(std::max<size_t>(at(node).readers.size(), 1));
  }

  bool isAvailable(const Node &node, const Draft &region) {
    const Draft *home = at(node).home;
    return home &&
           (home->place < region.place || (home->place == region.place && !home->isCluster));
  }

  /// One reader's part of the cost, where the launch that computes `node` runs anyway.
  double priceStore(const Node &node) { return node.bytes * (1 + 1 / countReaders(node)); }

  /// What `region` would pay to compute `node` so many times, if it took each input the cheapest
  /// way.
  double priceFormula(const Node &node, const Draft &region, double times,
                      DenseSet<Operation *> &seen) {
    double cost = instructionCost * node.work * std::max(node.points, times / broadcastSharing);
    for (const Node::Input &input : node.inputs) {
      Node *source = input.source;
      if (!seen.insert(input.definition).second || region.computed.contains(source))
        continue;
      if (seen.size() > maxPricedNodes)
        return INFINITY;
      if (!source || isAvailable(*source, region))
        cost += input.bytes;
      else if (at(*source).isMember)
        cost += priceStore(*source);
      else
        cost += std::min(at(*source).isAnchored ? priceStore(*source) : INFINITY,
                         priceFormula(*source, region, input.reads * times / node.points, seen));
    }
    return cost;
  }

  double priceFormula(const Node &node, const Draft &region, double times) {
    DenseSet<Operation *> seen;
    return priceFormula(node, region, times, seen);
  }

  void compute(Node &node, Draft &region, double times) {
    if (!region.computed.insert(&node))
      return;
    for (const Node::Input &input : node.inputs)
      if (input.source)
        supply(node, input, region, input.reads * times / std::max(node.points, 1.0));
  }

  void store(Node &node, Draft &region) {
    compute(node, region, node.points);
    region.stored.insert(&node);
    at(node).home = &region;
  }

  void storeAlone(Node &node, int64_t place) {
    Draft &region = drafts.emplace_back(Draft{{}, place});
    store(node, region);
    // It comes after those that it has just asked for.
    region.sequence = ++sequence;
  }

  void storeOutput(Node &node, int64_t place) {
    const State &state = at(node);
    if (state.home)
      return;
    if (state.isAnchored)
      store(node, drafts[state.latest]);
    else
      storeAlone(node, place);
  }

  /// Whether an operand that no launch can take in should get one before the search sees it. The
  /// search would store it once for each region, in a launch that nothing else can join.
  bool isWorthPreparing(const Node &reader, const Node::Input &input, double formula) {
    const Node &node = *input.source;
    if (node.isCopy)
      return true;
    // A product with few rows is better off computing a large operand as it goes.
    constexpr double someReuse = 32, muchReuse = 256;
    double reuse = input.reads / node.points;
    // A chain of products has no time to spare for its operands.
    bool gains = at(node).latest < 0 || countReaders(node) > 1 || reader.isTransient;
    return reader.kind == Kind::Product && gains &&
           (node.bytes <= mebibyte || reuse >= (node.bytes <= formula ? someReuse : muchReuse));
  }

  /// Sees to it that `region` can read `input`, which it does so many times.
  void supply(const Node &reader, const Node::Input &input, Draft &region, double times) {
    Node &node = *input.source;
    const State &state = at(node);
    if (region.computed.contains(&node) || isAvailable(node, region))
      return;
    // The search decides how a region computes an operand of its own.
    times = input.isOperand ? node.points : times;
    if (node.isTransient || state.home || (region.isCluster && state.latest == region.place))
      return compute(node, region, times);
    if (state.isMember)
      return store(node, drafts[state.latest]);

    double formula = priceFormula(node, region, times);
    if (state.isAnchored)
      return input.isOperand || priceStore(node) <= formula ? store(node, drafts[state.latest])
                                                            : compute(node, region, times);
    double readers = countReaders(node), once = priceFormula(node, region, node.points);
    // A norm can write the row that it reduces.
    bool isRow = region.isCluster && llvm::all_of(clusters[region.place], [&](Node *member) {
                   return member->kind == Kind::Reduction && member->terms == node.points;
                 });
    if (isRow && (readers - 1) * formula > readers * node.bytes)
      return store(node, region);
    if (!std::isfinite(formula) || (input.isOperand && isWorthPreparing(reader, input, once)) ||
        readers * formula > once + (1 + readers) * node.bytes + launchCost)
      return storeAlone(node, region.place);
    compute(node, region, times);
  }

  bool isOfArguments(const Draft &draft) {
    return !draft.isCluster && llvm::all_of(draft.computed, [&](Node *node) {
      return at(*node).latest < 0 && node->kind == Kind::Elementwise;
    });
  }

  ArrayRef<Cluster> clusters;
  /// By the numbers of the nodes.
  std::vector<State> states;
  /// The clusters' come first.
  std::deque<Draft> drafts;
  size_t sequence = 0;
};

/// Whether its launches take about as long as empty ones.
bool isLight(const Draft &draft) {
  constexpr double fewPoints = 1 << 18;
  return llvm::all_of(draft.computed, [](Node *node) {
    return node->kind != Kind::Product && !node->isTransient &&
           (node->kind == Kind::Indexed && node->isInPlace
                ? node->terms
                : std::max(node->points, node->terms)) <= fewPoints;
  });
}

/// All that a batch stores is live at once. So it holds no more than the program's largest value,
/// which needs that much memory anyway.
double findBatchBytes(const std::deque<Draft> &drafts) {
  double largest = 0;
  for (const Draft &draft : drafts)
    for (const Node *node : draft.stored)
      largest = std::max(largest, node->bytes);
  return std::clamp(largest, launchCost, maxBatchedBytes);
}

/// Makes one region of independent light ones, and of those that only prepare arguments, so that
/// their launches can merge.
std::vector<RegionMaps> Chooser::takeRegions() {
  auto order = llvm::to_vector(llvm::make_pointer_range(drafts));
  llvm::sort(order, [](Draft *a, Draft *b) {
    return std::tie(a->place, a->isCluster, a->sequence) <
           std::tie(b->place, b->isCluster, b->sequence);
  });
  struct Batch {
    int64_t region = -1;
    size_t count = 0;
    double bytes = 0;
  };
  Batch ofArguments, ofLight;
  const double batchBytes = findBatchBytes(drafts);
  std::vector<RegionMaps> regions;
  DenseMap<Node *, int64_t> homes;
  for (Draft *draft : order) {
    int64_t needed = -1;
    double bytes = 0;
    for (Node *node : draft->computed)
      for (Node *source : node->getSources())
        if (!draft->computed.contains(source))
          needed = std::max(needed, homes.at(source));
    for (Node *node : draft->stored) {
      bytes += node->isOutput ? 0 : node->bytes;
      // It may not pass a region that reads the old values.
      if (node->isInPlace)
        needed = std::max(needed, int64_t(regions.size()) - 2);
    }
    Batch alone, &batch = isOfArguments(*draft) ? ofArguments : isLight(*draft) ? ofLight : alone;
    if (batch.region <= needed || batch.count == maxBatched || batch.bytes + bytes > batchBytes) {
      batch = {int64_t(regions.size())};
      regions.emplace_back();
    }
    ++batch.count, batch.bytes += bytes;
    regions[batch.region].computed.insert_range(draft->computed);
    regions[batch.region].stored.insert_range(draft->stored);
    for (Node *node : draft->stored)
      homes[node] = batch.region;
  }
  return regions;
}

} // namespace

std::vector<RegionMaps> chooseStores(Flow &flow, ArrayRef<Cluster> clusters) {
  return Chooser(flow, clusters).takeRegions();
}

} // namespace mlir::isaac
