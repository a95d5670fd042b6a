#ifndef ISAAC_JIT_KERNELIMPL_H
#define ISAAC_JIT_KERNELIMPL_H

#include "Execution/Executable.h"
#include "JIT/Placement.h"

#include <unordered_map>

namespace isaac {

/// A call whose arguments have been checked, for the methods that aren't the call itself.
struct Request {
  enum class Needs : uint8_t { Layouts, Inputs };

  Request(const Binder &binder, Device device, List<Argument> arguments, List<TensorView> outputs,
          Needs needs, StreamHandle stream = nullptr);

  Binding binding;
  Placement placement;
};

struct Program;

namespace detail {

/// The part of a kernel that checks and dispatches calls. Where the code comes from, a compiler or
/// a file, is up to the subclass.
class KernelImpl {
public:
  KernelImpl(Signature signature, Device device) : binder(std::move(signature)), device(device) {}
  virtual ~KernelImpl() = default;

  const Binder binder;
  const Device device;

  void call(List<Argument> arguments, List<TensorView> outputs, const CallOptions &options);

  /// The code that such a call runs on a GPU. An empty `schedule` means the tuned one or else the
  /// best guess, and an empty `arch` the placement's.
  virtual std::shared_ptr<const Binary> binaryFor(const Request &request,
                                                  const EmitOptions &options) = 0;
  virtual std::string fingerprint() const = 0;
  virtual KernelStatistics statistics() const { return {}; }
  virtual Problem problemFor(const Request &request) { return binaryFor(request, {})->problem; }

  // These need the compiler, and throw unless they are overridden.
  virtual const Program &origin() const;
  virtual const CompileOptions &compileOptions() const;
  virtual std::vector<std::string> schedules(const Request &request);
  virtual CallPlan plan(const Request &request, const EmitOptions &options);
  virtual std::string emit(Artifact artifact, const Request &request, const EmitOptions &options);
  virtual TuneResult tune(const Request &request, const TuneOptions &options);
  virtual double time(const Request &request, const CallOptions &options);
  virtual std::vector<double> timeLaunches(const Request &request, const CallOptions &options);
  virtual CheckResult check(const Request &request, const CallOptions &options);

  /// The only schedule of the cpu device.
  static constexpr std::string_view cpuSchedule = "reference";

protected:
  /// The code for a call, from `prepare` if no call like it has been seen. `queue` is null on the
  /// cpu.
  std::shared_ptr<const Runnable> find(const Binding &binding, const driver::Queue *queue,
                                       std::string_view schedule);
  virtual std::shared_ptr<const Runnable>
  prepare(const Binding &binding, const driver::Queue *queue, std::string_view schedule) = 0;

  /// Whether a call on this queue is tuned first, unless its problem has been.
  static bool tunesFirst(const driver::Queue *queue) {
    return TuningScope::isActive() && queue && !queue->capturingGraph();
  }

  /// Makes every call go through `prepare` again.
  void forgetCalls();

  /// Throws an Error that says why, where there is none.
  std::string cubinOf(const Binary &binary) const;

private:
  void allocateOutputs(Binding &binding, Placement &placement, const CallOptions &options) const;
  [[noreturn]] void refuseWithoutCompiler(std::string_view action) const;

  std::mutex mutex;
  std::unordered_map<std::string, std::shared_ptr<const Runnable>> calls;
  /// Counts `forgetCalls`, so that code prepared before one isn't remembered after it.
  uint64_t generation = 0;
};

} // namespace detail

/// The position in `names` of the kernel to use: `wanted`, or if that is empty the only one.
size_t pickKernel(std::span<const std::string> names, const std::string &wanted,
                  const std::string &file);

} // namespace isaac

#endif // ISAAC_JIT_KERNELIMPL_H
