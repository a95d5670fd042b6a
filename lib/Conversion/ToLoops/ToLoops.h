// What `convert-isaac-to-loops` leaves for the host to call.
#ifndef ISAAC_CONVERSION_TOLOOPS_TOLOOPS_H
#define ISAAC_CONVERSION_TOLOOPS_TOLOOPS_H

#include "mlir/IR/BuiltinOps.h"

#include <atomic>

namespace mlir::isaac::loops {

/// The states of a table's cell.
enum CellState : int8_t { Empty, Claimed, Filled };

/// Of a sorted row.
struct Entry {
  int64_t key;
  int64_t point;

  auto operator<=>(const Entry &) const = default;
};

/// The first argument of every function.
struct Frame {
  void *const *parameters;
  const int64_t *symbols;
  /// Zeroed at the start of a call, and shared by its threads.
  void *const *tables;
  /// Gives 1 if the caller is to fill the row, and else waits until another thread has.
  int64_t (*claimRow)(int32_t *state);
  void (*publishRow)(int32_t *state);
  void (*sort)(Entry *entries, int64_t count);
  /// Each loop calls this at the end of a step once `isStopped` is set. It doesn't return.
  void (*abandon)();
  std::atomic<bool> isStopped;
};

/// Gives the number of the first check that fails, or -1, and the size of each table. Sizes are
/// doubles so that they can't wrap.
using Prepare = int64_t(const Frame *, double *tableBytes);
inline constexpr StringLiteral prepareName = "prepare";

/// For `i` from `begin` up to `end`, sets `values[i]` to the new element of a written parameter at
/// the row-major position `positions[i]`, or at `i` if `positions` is null.
using Compute = void(const Frame *, int64_t begin, int64_t end, void *values,
                     const int64_t *positions);
inline std::string computeName(unsigned parameter) { return "compute" + std::to_string(parameter); }

/// Copies those values into the parameter.
using Assign = Compute;
inline std::string assignName(unsigned parameter) { return "assign" + std::to_string(parameter); }

/// Only for an inout that a scatter updates: lists the positions that its points name, and gives
/// their count. If `positions` is null it gives the number of points.
using ListPoints = int64_t(const Frame *, int64_t *positions);
inline std::string pointsName(unsigned parameter) { return "points" + std::to_string(parameter); }

/// Gives 0 unless a `checked` index is out of bounds.
using FindFault = int64_t(const Frame *);
inline constexpr StringLiteral findFaultName = "findFault";

/// Attributes of the module: the checks' messages, and the number of tables.
inline constexpr StringLiteral checksAttributeName = "isaac.checks";
inline constexpr StringLiteral tablesAttributeName = "isaac.tables";

/// Takes such a module on to the llvm dialect. It then calls nothing but the C library.
LogicalResult lowerToLlvm(ModuleOp module);

} // namespace mlir::isaac::loops

#endif // ISAAC_CONVERSION_TOLOOPS_TOLOOPS_H
