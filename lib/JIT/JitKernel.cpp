// The kernel that `compile` makes: it picks a problem and a schedule for each new kind of call, and
// takes the code from memory, from the cache folder or from the compiler.
#include "Compiler/Report.h"
#include "JIT/KernelImpl.h"
#include "JIT/Memo.h"
#include "JIT/RuntimeExtents.h"
#include "Tuner/Reference.h"
#include "Tuner/Stopwatch.h"
#include "Tuner/Tune.h"
#include "isaac/Buffer.h"
#include "isaac/Kernel.h"

#include <cstring>

using namespace isaac;
using namespace isaac::driver;

constexpr size_t maxLoadedVariants = 256;
constexpr size_t maxBinariesInMemory = 32;
constexpr size_t checkedElements = 1 << 16;
constexpr double checkSeconds = 3;

static Gpu namedGpu(std::string_view name) {
  std::optional<Gpu> gpu = findGpu(name);
  if (!gpu)
    throw ArgumentError(describeUnknownGpu(name));
  return *gpu;
}

static Target simulatedTarget() {
  const char *name = std::getenv("ISAAC_SIM_GPU");
  Gpu gpu = name && *name ? namedGpu(name) : defaultGpu();
  return {gpu, "sim " + gpu.name(), /*needsCubin=*/false};
}

static Target targetOf(const Queue &queue) {
  const Driver &driver = queue.driver;
  if (driver.isSimulated())
    return simulatedTarget();
  GpuInfo info = driver.describe(queue.context().gpu);
  const char *arch = std::getenv("ISAAC_ARCH");
  std::optional<Gpu> gpu = arch && *arch
                               ? namedGpu(arch)
                               : findGpu(info.computeCapability / 10, info.computeCapability % 10);
  if (!gpu)
    throw Error("can't compile for " + info.name + ": " +
                describeUnknownGpu("sm_" + std::to_string(info.computeCapability)));
  Context::Share share = queue.context().share();
  gpu->multiprocessors = share.multiprocessors;
  // The model's name leaves out the rest, as it does in results that are already stored.
  std::string model = info.name + " " + gpu->name();
  gpu->maxClusterSize = std::min(gpu->maxClusterSize, share.maxClusterSize);
  // A GPU that shares the host's memory may report no rate.
  if (auto rate = int(info.memoryGBPerSecond); rate > 0)
    gpu->memoryGBPerSecond = rate;
  if (auto size = int(info.l2Bytes >> 20); size > 0)
    gpu->l2MiB = size;
  return {*gpu, model, driver.takesCubins()};
}

/// For the methods that run nothing, and so need no GPU.
static Target targetOf(const Placement &placement, std::string_view arch) {
  Target target = {defaultGpu()};
  if (placement.device == Device::Sim)
    target = simulatedTarget();
  else if (placement.device == Device::Cuda && Driver::tryCuda())
    target = targetOf(placement.enter(CU_STREAM_PER_THREAD));
  return arch.empty() || arch == target.gpu.arch ? target : Target{namedGpu(arch)};
}

namespace {

class CpuCode final : public Runnable {
public:
  CpuCode(const Program &program, const Problem &problem)
      : kernel(program, problem), symbols(program.signature, problem) {}

  void run(const Binding &binding, const Binding::Addresses &addresses, const Queue *,
           std::span<std::byte>) const override {
    SymbolTable::Storage storage;
    kernel.run({{addresses.data(), binding.size()}, symbols.valuesFor(binding, storage)});
  }

private:
  HostKernel kernel;
  SymbolTable symbols;
};

class JitKernel final : public detail::KernelImpl {
public:
  JitKernel(Program source, const CompileOptions &options, std::filesystem::path cache)
      : KernelImpl(source.signature, options.device), program(std::move(source)), given(options),
        declared(options.runtimeExtents), adapts(options.adaptExtents && !program.problem),
        builder(program, std::move(cache)) {
    checkRanges(binder, declared);
  }

  const Program &origin() const override { return program; }
  const CompileOptions &compileOptions() const override { return given; }
  std::string fingerprint() const override { return builder.store.fingerprint; }
  KernelStatistics statistics() const override { return {builder.compiled, builder.loaded}; }
  Problem problemFor(const Request &request) override { return problemOf(request.binding); }

  std::shared_ptr<const Binary> binaryFor(const Request &request,
                                          const EmitOptions &options) override {
    return chooseBinary(problemFor(request), targetOf(request.placement, options.arch),
                        options.schedule);
  }

  std::vector<std::string> schedules(const Request &request) override {
    if (request.placement.device == Device::Cpu)
      return {std::string(cpuSchedule)};
    return builder.rankSchedules(problemFor(request), targetOf(request.placement, ""));
  }

  CallPlan plan(const Request &request, const EmitOptions &options) override;
  std::string emit(Artifact artifact, const Request &request, const EmitOptions &options) override;
  TuneResult tune(const Request &request, const TuneOptions &options) override;
  double time(const Request &request, const CallOptions &options) override;
  std::vector<double> timeLaunches(const Request &request, const CallOptions &options) override;
  CheckResult check(const Request &request, const CallOptions &options) override;

private:
  /// With no schedule, the problem is untuned.
  struct Choice {
    std::string schedule;
    bool isPinned = false;
  };

  std::shared_ptr<const Runnable> prepare(const Binding &binding, const Queue *queue,
                                          std::string_view schedule) override;
  std::shared_ptr<const Runnable> load(const Problem &problem, const Queue &queue,
                                       const Target &target, std::string_view pinned);
  std::shared_ptr<const Binary> chooseBinary(const Problem &problem, const Target &target,
                                             std::string_view pinned);
  Problem problemOf(const Binding &binding) const;
  Choice choose(const Problem &problem, const Target &target, std::string_view pinned);
  std::shared_ptr<const Runnable> tuneAndLoad(const Problem &problem, const Binding &binding,
                                              const Queue &queue, const Target &target);
  TuneResult tune(const Problem &problem, const Binding &binding, const Queue &queue,
                  const Target &target, const TuneOptions &options);
  double timeOnCpu(const Binding &binding, std::string_view schedule);

  static std::string keyOf(const Problem &problem, const Target &target, const Choice &choice) {
    return target.gpu.name() + (target.needsCubin ? "\n" : " ptx\n") + problem.str() +
           (choice.isPinned ? "\npinned " : "\n") + choice.schedule;
  }

  const Program program;
  const CompileOptions given;
  const std::vector<ExtentRange> declared;
  const bool adapts;
  Builder builder;
  ExtentHistory history{binder.signature};
  Memo<Binary> binaries{maxBinariesInMemory};
  Memo<Runnable> variants{maxLoadedVariants, [this] { forgetCalls(); }};
};

} // namespace

Problem JitKernel::problemOf(const Binding &binding) const {
  if (!program.problem)
    return generalize(binder, binding, declared);
  if (!admits(*program.problem, binding))
    binder.fail("its IR is specialised to '" + program.problem->str() + "', which doesn't cover '" +
                exactProblem(binding).str() + "'");
  return *program.problem;
}

JitKernel::Choice JitKernel::choose(const Problem &problem, const Target &target,
                                    std::string_view pinned) {
  if (!pinned.empty())
    return {std::string(pinned), true};
  return {builder.store.findResult(problem, target).value_or(TuningRecord()).schedule};
}

std::shared_ptr<const Binary> JitKernel::chooseBinary(const Problem &problem, const Target &target,
                                                      std::string_view pinned) {
  Choice choice = choose(problem, target, pinned);
  return binaries.get(keyOf(problem, target, choice), [&] {
    if (choice.schedule.empty())
      return std::make_shared<const Binary>(builder.untuned(problem, target));
    return std::make_shared<const Binary>(choice.isPinned
                                              ? builder.pinned(problem, target, choice.schedule)
                                              : builder.tuned(problem, target, choice.schedule));
  });
}

std::shared_ptr<const Runnable> JitKernel::load(const Problem &problem, const Queue &queue,
                                                const Target &target, std::string_view pinned) {
  std::string key = std::to_string(reinterpret_cast<uintptr_t>(&queue.context())) +
                    keyOf(problem, target, choose(problem, target, pinned));
  return variants.get(key, [&] {
    return std::make_shared<const Executable>(binder.signature,
                                              *chooseBinary(problem, target, pinned), queue);
  });
}

std::shared_ptr<const Runnable> JitKernel::prepare(const Binding &binding, const Queue *queue,
                                                   std::string_view schedule) {
  Problem problem = problemOf(binding);
  if (!queue) {
    if (!schedule.empty() && schedule != cpuSchedule)
      binder.fail("the cpu device has only the schedule '" + std::string(cpuSchedule) + "'");
    return variants.get(problem.str(), [&] {
      auto code = std::make_shared<const CpuCode>(program, problem);
      ++builder.compiled;
      return code;
    });
  }

  Target target = targetOf(*queue);
  RuntimeValues varying;
  if (adapts && schedule.empty() && !builder.store.findResult(problem, target))
    varying = history.observe(problem);
  if (!varying.empty()) {
    varying.extents.insert(varying.extents.end(), declared.begin(), declared.end());
    try {
      Problem general = generalize(binder, binding, varying.extents, varying.strides);
      if (load(general, *queue, target, "")->accepts(binding))
        problem = std::move(general);
    } catch (const CompileError &) { // NOLINT(bugprone-empty-catch)
      // Some bounds can be proved only for known extents.
    } catch (const ArgumentError &) { // NOLINT(bugprone-empty-catch)
      // A shape can't be evaluated at the end of a range.
    }
  }
  std::shared_ptr<const Runnable> code = load(problem, *queue, target, schedule);
  if (schedule.empty() && tunesFirst(queue) && code->accepts(binding))
    return tuneAndLoad(problem, binding, *queue, target);
  return code;
}

std::shared_ptr<const Runnable> JitKernel::tuneAndLoad(const Problem &problem,
                                                       const Binding &binding, const Queue &queue,
                                                       const Target &target) {
  // Two searches at once would spoil each other's times, and might be of one problem.
  static std::mutex oneSearch;
  try {
    if (!builder.store.findResult(problem, target)) {
      std::lock_guard lock(oneSearch);
      tune(problem, binding, queue, target, {});
    }
  } catch (const Error &error) {
    warnOfFailedSearch(binder.signature.name + " " + problem.str(), error);
  }
  return load(problem, queue, target, "");
}

CallPlan JitKernel::plan(const Request &request, const EmitOptions &options) {
  Problem problem = problemFor(request);
  Target target = targetOf(request.placement, options.arch);
  std::string schedule(options.schedule);
  if (schedule.empty() && builder.store.hasResults(target))
    schedule = chooseBinary(problem, target, "")->schedule;
  Report report = reportLaunches(program, problem, target.gpu, schedule);

  CallPlan plan = {std::move(report.schedule), std::move(report.launches)};
  for (const LaunchReport &launch : plan.launches)
    plan.microseconds += launch.microseconds;
  SymbolTable::Storage storage;
  plan.workspaceBytes = report.workspaceBytes.evaluate(
      SymbolTable(program.signature, problem).valuesFor(request.binding, storage));
  return plan;
}

std::string JitKernel::emit(Artifact artifact, const Request &request, const EmitOptions &options) {
  if (artifact == Artifact::Ptx)
    return KernelImpl::emit(artifact, request, options);
  if (artifact == Artifact::Remarks)
    return explain(plan(request, options));
  Problem problem = problemFor(request);
  Target target = targetOf(request.placement, options.arch);
  std::string schedule = options.schedule.empty() ? binaryFor(request, options)->schedule
                                                  : std::string(options.schedule);
  if (artifact == Artifact::Mlir)
    return emitMlir(program, problem, target.gpu, schedule);
  target.needsCubin = true;
  return cubinOf(*chooseBinary(problem, target, schedule));
}

TuneResult JitKernel::tune(const Request &request, const TuneOptions &options) {
  Problem problem = problemFor(request);
  if (request.placement.device == Device::Cpu)
    return {problem.str(), std::string(cpuSchedule), timeOnCpu(request.binding, "")};
  Queue queue = request.placement.enter(options.stream);
  queue.refuseCapture("tune");
  return tune(problem, request.binding, queue, targetOf(queue), options);
}

TuneResult JitKernel::tune(const Problem &problem, const Binding &binding, const Queue &queue,
                           const Target &target, const TuneOptions &options) {
  SweepOutcome outcome = isaac::tune(builder, problem, target, binding, queue, options,
                                     binaries.peek(keyOf(problem, target, {})));
  binaries.get(keyOf(problem, target, choose(problem, target, "")),
               [&] { return std::make_shared<const Binary>(std::move(outcome.winner)); });
  forgetCalls();
  return std::move(outcome.result);
}

double JitKernel::timeOnCpu(const Binding &binding, std::string_view schedule) {
  std::shared_ptr<const Runnable> code = find(binding, nullptr, schedule);
  Mirror mirror(binding, [&](unsigned i) { return binding.signature.parameters[i].isWritten(); });
  std::shared_ptr<void> scratch = allocate(mirror.bytes(), {MemoryKind::Host});
  for (const Mirror::Piece &piece : mirror.pieces())
    if (piece.isRead)
      std::memcpy(static_cast<std::byte *>(scratch.get()) + piece.offset, piece.original,
                  piece.bytes);
  Stopwatch stopwatch;
  code->run(binding, mirror.addressesIn(scratch.get()), nullptr);
  return stopwatch.seconds() * 1e6;
}

double JitKernel::time(const Request &request, const CallOptions &options) {
  if (request.placement.device == Device::Cpu)
    return timeOnCpu(request.binding, options.schedule);
  Queue queue = request.placement.enter(options.stream);
  queue.refuseCapture("time a kernel");
  std::shared_ptr<const Runnable> code = find(request.binding, &queue, options.schedule);
  return Bench(request.binding, queue, Bench::Copies::Cold).time(*code);
}

std::vector<double> JitKernel::timeLaunches(const Request &request, const CallOptions &options) {
  if (request.placement.device == Device::Cpu)
    binder.fail("the cpu device has no launches to time");
  Queue queue = request.placement.enter(options.stream);
  queue.refuseCapture("time a kernel");
  // The plan's code, even where calls have come to take code for a range of extents.
  Problem problem = problemFor(request);
  Target target = targetOf(queue);
  Executable code(binder.signature, *chooseBinary(problem, target, options.schedule), queue);
  return Bench(request.binding, queue, Bench::Copies::Cold).timeSteps(code);
}

CheckResult JitKernel::check(const Request &request, const CallOptions &options) {
  if (request.placement.device == Device::Cpu)
    binder.fail("the cpu device is the reference, so there is nothing to check it against; use "
                "tensors on a GPU, or the device 'cuda' or 'sim'");
  Queue queue = request.placement.enter(options.stream);
  queue.refuseCapture("check a kernel");
  std::shared_ptr<const Runnable> code = find(request.binding, &queue, options.schedule);
  std::vector<HostTensor> results =
      Bench(request.binding, queue, Bench::Copies::One).freshResults(*code);
  if (results.empty())
    binder.fail("the results have no elements, so there is nothing to check");
  return Reference(program, request.binding, queue.context(), checkedElements, checkSeconds)
      .compare(results);
}

static std::vector<std::string> namesOf(std::span<const Program> programs) {
  std::vector<std::string> names;
  for (const Program &program : programs)
    names.push_back(program.signature.name);
  return names;
}

std::vector<std::string> isaac::kernelNames(std::string_view source, std::string_view fileName) {
  return namesOf(parsePrograms(std::string(source), std::string(fileName)));
}

Kernel isaac::compile(std::string_view source, const CompileOptions &options) {
  std::vector<Program> programs = parsePrograms(std::string(source), options.fileName);
  Program &program = programs[pickKernel(namesOf(programs), options.name, options.fileName)];
  std::filesystem::path cache;
  if (std::error_code ignored; options.useCache)
    cache = std::filesystem::absolute(
        options.cacheDirectory.empty() ? defaultCacheDirectory() : options.cacheDirectory, ignored);
  return Kernel(std::make_shared<JitKernel>(std::move(program), options, std::move(cache)));
}
