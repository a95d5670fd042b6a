#ifndef ISAAC_EXECUTION_PLAN_H
#define ISAAC_EXECUTION_PLAN_H

#include "Execution/Expr.h"

#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace isaac {

/// How to launch a compiled kernel. Expressions are over the signature's symbols, followed by the
/// problem's run-time strides.
struct Plan {
  /// An address, passed as 8 bytes.
  struct Pointer {
    /// An index into the signature's parameters. Absent for the workspace.
    std::optional<unsigned> parameter;
    /// From the tensor's element [0, ..., 0], or from the workspace's start.
    Expr byteOffset;

    bool operator==(const Pointer &) const = default;
  };

  /// A scalar parameter, passed as the bytes of its element type.
  struct ScalarValue {
    /// An index into the signature's parameters.
    unsigned parameter = 0;

    bool operator==(const ScalarValue &) const = default;
  };

  /// A tiled TMA descriptor, passed by value as 128 bytes. Dimension 0 is the innermost, and reads
  /// out of bounds give zero.
  struct TensorMap {
    Pointer base;
    /// 1, 2, 4 or 8.
    unsigned elementBytes = 0;
    std::vector<Expr> dims;
    /// For dimensions 1 and up.
    std::vector<Expr> byteStrides;
    std::vector<uint32_t> box;
    /// Empty means all ones.
    std::vector<uint32_t> elementStrides;
    /// 0, 32, 64 or 128.
    unsigned swizzleBytes = 0;
    /// Whether loads round 4-byte elements to tf32.
    bool roundsToTf32 = false;

    bool operator==(const TensorMap &) const = default;
  };

  /// Which way a step takes its tiles.
  struct Direction {
    bool isBackwards = false;

    bool operator==(const Direction &) const = default;
  };

  /// An Expr and a Direction are passed as an i64.
  using Parameter = std::variant<Pointer, ScalarValue, Expr, TensorMap, Direction>;

  struct Step {
    std::string entry;
    /// Blocks in all, a multiple of `clusterSize`. 0 skips the step.
    Expr grid;
    unsigned threads = 0;
    /// 1 to 16, given as a launch attribute.
    unsigned clusterSize = 1;
    /// Dynamic shared memory.
    unsigned sharedBytes = 0;
    /// Whether it may start before the stream's previous kernel ends. If so, every warp runs
    /// `griddepcontrol.wait` before it touches global memory.
    bool dependentLaunch = false;
    std::vector<Parameter> parameters;
    /// Which of the binary's modules has the entry.
    unsigned module = 0;

    bool operator==(const Step &) const = default;
  };

  static constexpr unsigned workspaceAlignment = 256;

  /// Each message is a whole sentence for the caller.
  std::vector<Check> checks;
  /// The workspace is uninitialised, and keeps nothing between calls.
  Expr workspaceBytes;
  std::vector<Step> steps;

  bool operator==(const Plan &) const = default;
};

} // namespace isaac

#endif // ISAAC_EXECUTION_PLAN_H
