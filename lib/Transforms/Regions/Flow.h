// A program as a graph of its maps, with how much each computes and reads.

#ifndef ISAAC_TRANSFORMS_REGIONS_FLOW_H
#define ISAAC_TRANSFORMS_REGIONS_FLOW_H

#include "Transforms/Analysis/Dependences.h"
#include "dialect/IndexAnalysis.h"

#include <deque>

namespace mlir::isaac {

/// The product of `extents`, where one that is known only at launch has a typical value.
double estimatePoints(IndexAnalysis &analysis, ValueRange extents);

/// Two reads in one reduction that each have an index that the other lacks, as a product's do.
struct Factors {
  static std::optional<Factors> match(MapOp map);

  /// `columns` has the fewer indices of its own, or else the last.
  ReadOp rows, columns;
};

/// For a map: its dimensions as they would lie in memory, the outermost first.
using DimensionOrders = DenseMap<Operation *, SmallVector<unsigned>>;

struct Node {
  enum class Kind : uint8_t {
    Elementwise,
    Reduction,
    Product,
    /// It holds a scatter or a rank.
    Indexed,
  };

  /// All the reads of one map or buffer.
  struct Input {
    Operation *definition = nullptr;
    /// Null for a buffer.
    Node *source = nullptr;
    /// Of the array, and how many times it is read.
    double points = 0, reads = 0;
    double bytes = 0;
    /// Whether a reduction reads each element many times.
    bool isOperand = false;
    /// Whether each element is read for just one of a map's, as after a reshape or a transpose, or
    /// where the readers take a chunk each.
    bool isAligned = false;
  };

  /// Whether it has no loop that is larger than its result.
  bool isPointwise() const { return kind != Kind::Indexed && terms <= points; }
  auto getSources() const {
    return llvm::make_filter_range(llvm::map_range(inputs, std::mem_fn(&Input::source)),
                                   [](Node *source) { return source != nullptr; });
  }

  MapOp map;
  /// Its place in the program.
  size_t number = 0;
  Kind kind = Kind::Elementwise;
  double points = 0, bytes = 0;
  /// Of its largest loop, over all its points.
  double terms = 0;
  /// Roughly the instructions for one point.
  double work = 0;
  SmallVector<Input, 2> inputs;
  SmallVector<Node *, 2> users;
  /// Whether it only reads, and so is there to lie in another order.
  bool isCopy = false;
  /// Whether it reduces along the contiguous dimension of an input that it reads whole.
  bool walksRows = false;
  /// Whether it is a reduction that shares the region of a launch which has its terms at hand.
  bool rides = false;
  bool isOutput = false;
  /// Whether it is assigned to memory that the kernel reads.
  bool isInPlace = false;
  /// Whether it is never stored between regions: each that needs it computes it.
  bool isTransient = false;
};

struct Flow {
  Flow(KernelOp kernel, const DimensionOrders &orders);

  /// In the program's order.
  std::deque<Node> nodes;
};

/// Whether some map reads the memory that `buffer` views.
bool isRead(BufferOp buffer);

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_REGIONS_FLOW_H
