// What the methods of a kernel take and give.
#ifndef ISAAC_CALL_H
#define ISAAC_CALL_H

#include "isaac/CallPlan.h"
#include "isaac/Device.h"
#include "isaac/Error.h"
#include "isaac/Scalar.h"
#include "isaac/Tensor.h"
#include "isaac/Tuning.h"

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace isaac {

/// One argument of a call: a tensor, a number (for a scalar, a const or an extent) or an element
/// type (for a type variable). Without a name it goes by position; `named` gives it one.
struct Argument {
  std::variant<TensorView, Scalar, ElementType> value;
  Text name;

  Argument() : value(Scalar()) {}
  Argument(const TensorView &tensor) : value(tensor) {}
  Argument(const Scalar &number) : value(number) {}
  Argument(ElementType type) : value(type) {}
  Argument(bool flag) : value(Scalar(flag)) {}
  Argument(const void *) = delete;
  template <std::integral T>
  Argument(T number) : value(Scalar(static_cast<int64_t>(number))) {
    if (std::is_unsigned_v<T> && static_cast<int64_t>(number) < 0)
      value = Scalar(static_cast<double>(number));
  }
  template <std::floating_point T>
  Argument(T number) : value(Scalar(static_cast<double>(number))) {}
  template <std::floating_point T>
  Argument(std::complex<T> number) : value(Scalar(std::complex<double>(number))) {}
};

inline Argument named(Text name, Argument argument) {
  argument.name = std::move(name);
  return argument;
}

/// The arguments of a call, but for its outputs.
using Arguments = std::vector<Argument>;
/// All of a call's outputs in order, or none of them.
using Outputs = std::vector<TensorView>;

struct CallOptions {
  StreamHandle stream = nullptr;
  /// Pins a schedule, as `Kernel::schedules` prints them.
  Text schedule = {};
  /// Provides output number `index` when the call is given none. `wanted` is dense, and has the
  /// type, shape and location but no data.
  std::function<TensorView(size_t index, const TensorView &wanted)> allocate = {};
  /// Memory of the caller's to use in place of the stream's arena, aligned to 256 bytes.
  void *workspace = nullptr;
  size_t workspaceBytes = 0;
  /// Provides that memory on a GPU, once in a call that needs any and has no `workspace`. Work
  /// that is enqueued on the stream after the call may reuse it. Null leaves it to the arena.
  std::function<void *(size_t bytes, Location where)> allocateWorkspace = {};
};

/// A parameter or an output, as the source declares it.
struct ParameterInfo {
  enum class Kind : uint8_t { Input, InOut, Scalar, Const, Output };

  std::string name;
  Kind kind = Kind::Input;
  /// An element type or a type variable. `i64` for a const.
  std::string type;
  /// Tensors only: each extent, as in `K // 2`.
  std::vector<std::string> shape;
  std::optional<Scalar> defaultValue;
};

struct KernelInfo {
  std::string name;
  /// In the order of a call by position.
  std::vector<ParameterInfo> parameters;
  std::vector<ParameterInfo> outputs;
  std::vector<std::string> typeVariables;
  std::vector<std::string> extents;
};

/// The values that a run-time extent takes.
struct ExtentRange {
  std::string name;
  int64_t min = 1;
  /// 0 for no bound, in which case one kernel is compiled for each range that calls reach.
  int64_t max = 0;
  int64_t multipleOf = 1;
};

struct CompileOptions {
  /// Picks one of several kernels.
  std::string name = {};
  Device device = Device::Auto;
  /// Shown in error messages.
  std::string fileName = "<source>";
  /// Extents that are passed at launch, so that a new value seldom compiles anything.
  std::vector<ExtentRange> runtimeExtents = {};
  /// Whether an extent that keeps changing becomes a run-time one by itself.
  bool adaptExtents = true;
  /// Empty for `defaultCacheDirectory()`.
  std::filesystem::path cacheDirectory = {};
  bool useCache = true;
};

enum class Artifact : uint8_t {
  Mlir, ///< The IR after the schedule's passes.
  Ptx,
  Cubin,
  Remarks, ///< The plan, as `explain` prints it.
};

struct EmitOptions {
  Text schedule = {};
  /// Such as `sm_90a`. Empty for the GPU that a call would use, or `sm_90a` where there is none.
  Text arch = {};
};

/// How a kernel's results differ from those of `Device::Cpu`.
struct CheckResult {
  bool passed = true;
  /// The largest over the outputs of ||result - reference|| / ||reference||.
  double relativeError = 0;
  /// Of the outputs' `elements`, how many were compared. Large outputs are sampled.
  int64_t compared = 0;
  int64_t elements = 0;
  /// Names the first output that failed.
  std::string message;
};

struct KernelStatistics {
  /// Variants that this object compiled for its calls, tuning aside.
  size_t compiled = 0;
  /// Variants that it took from the cache on disk.
  size_t loaded = 0;
};

} // namespace isaac

#endif // ISAAC_CALL_H
