// The kernel that `compile` makes: it picks a problem and a schedule for each new kind of call, and
// takes the code from memory, from the cache folder or from the compiler.
#include "JIT/KernelImpl.h"
#include "JIT/Memo.h"
#include "JIT/RuntimeExtents.h"
#include "Tuner/Reference.h"
#include "Tuner/Stopwatch.h"
#include "Tuner/Store.h"
#include "Tuner/Sweep.h"
#include "isaac/Buffer.h"

#include <atomic>
#include <cstring>

using namespace isaac;
using namespace isaac::driver;

constexpr size_t maxLoadedVariants = 256;
constexpr size_t maxBinariesInMemory = 32;
constexpr double timingSeconds = 0.1;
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
  // The model's name leaves out the clusters, as it does in results that are already stored.
  std::string model = info.name + " " + gpu->name();
  gpu->maxClusterSize = std::min(gpu->maxClusterSize, share.maxClusterSize);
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
        declared(options.runtimeExtents), adapts(options.adaptExtents),
        store(std::move(cache), program) {
    checkRanges(binder, declared);
  }

  const Program &origin() const override { return program; }
  const CompileOptions &compileOptions() const override { return given; }
  std::string fingerprint() const override { return store.fingerprint; }
  KernelStatistics statistics() const override { return {compiled, loaded}; }
  Problem problemFor(const Request &request) override {
    return generalize(binder, request.binding, declared);
  }

  std::shared_ptr<const Binary> binaryFor(const Request &request,
                                          const EmitOptions &options) override {
    return chooseBinary(problemFor(request), targetOf(request.placement, options.arch),
                        options.schedule);
  }

  std::vector<std::string> schedules(const Request &request) override {
    if (request.placement.device == Device::Cpu)
      return {std::string(cpuSchedule)};
    std::vector<std::string> texts;
    for (Candidate &candidate :
         Schedules(program, problemFor(request), targetOf(request.placement, "").gpu).ranked())
      texts.push_back(std::move(candidate.schedule));
    return texts;
  }

  std::string emit(Artifact artifact, const Request &request, const EmitOptions &options) override;
  TuneResult tune(const Request &request, const TuneOptions &options) override;
  double time(const Request &request, const CallOptions &options) override;
  CheckResult check(const Request &request, const CallOptions &options) override;

private:
  std::shared_ptr<const Runnable> prepare(const Binding &binding, const Queue *queue,
                                          std::string_view schedule) override;
  std::shared_ptr<const Runnable> load(const Problem &problem, const Queue &queue,
                                       const Target &target, std::string_view pinned);
  std::shared_ptr<const Binary> chooseBinary(const Problem &problem, const Target &target,
                                             std::string_view pinned);
  std::shared_ptr<const Binary> obtainBinary(const Problem &problem, const Target &target,
                                             std::string_view schedule);
  double timeOnCpu(const Binding &binding, std::string_view schedule);

  static std::string keyOf(const Problem &problem, const Target &target,
                           std::string_view schedule) {
    return target.gpu.name() + (target.needsCubin ? "\n" : " ptx\n") + problem.str() + "\n" +
           std::string(schedule);
  }

  const Program program;
  const CompileOptions given;
  const std::vector<ExtentRange> declared;
  const bool adapts;
  Store store;
  ExtentHistory history{binder.signature};
  Memo<Binary> binaries{maxBinariesInMemory};
  Memo<Runnable> variants{maxLoadedVariants, [this] { forgetCalls(); }};
  std::atomic<size_t> compiled = 0;
  std::atomic<size_t> loaded = 0;
};

} // namespace

/// An empty `schedule` is the model's choice.
std::shared_ptr<const Binary> JitKernel::obtainBinary(const Problem &problem, const Target &target,
                                                      std::string_view schedule) {
  return binaries.get(keyOf(problem, target, schedule), [&] {
    std::optional<Binary> binary = store.findBinary(problem, target, schedule);
    if (binary) {
      ++loaded;
    } else {
      binary = schedule.empty() ? buildBestGuess(program, problem, target)
                                : buildBinary(program, problem, target, std::string(schedule));
      ++compiled;
      store.putBinary(*binary, target, schedule);
    }
    return std::make_shared<const Binary>(std::move(*binary));
  });
}

std::shared_ptr<const Binary> JitKernel::chooseBinary(const Problem &problem, const Target &target,
                                                      std::string_view pinned) {
  std::optional<TuningRecord> tuned =
      pinned.empty() ? store.findResult(problem, target) : std::nullopt;
  try {
    return obtainBinary(problem, target, tuned ? tuned->schedule : pinned);
  } catch (const CompileError &) {
    if (!tuned)
      throw;
  }
  // The result is from another release, whose schedule these passes refuse.
  return obtainBinary(problem, target, "");
}

std::shared_ptr<const Runnable> JitKernel::load(const Problem &problem, const Queue &queue,
                                                const Target &target, std::string_view pinned) {
  std::optional<TuningRecord> tuned =
      pinned.empty() ? store.findResult(problem, target) : std::nullopt;
  std::string key = std::to_string(reinterpret_cast<uintptr_t>(&queue.context())) +
                    keyOf(problem, target, tuned ? tuned->schedule : pinned);
  // A stored schedule may fall back to the model's, which a pinned one may not.
  return variants.get(key + (tuned ? "\ntuned" : ""), [&] {
    return std::make_shared<const Executable>(binder.signature,
                                              *chooseBinary(problem, target, pinned), queue);
  });
}

std::shared_ptr<const Runnable> JitKernel::prepare(const Binding &binding, const Queue *queue,
                                                   std::string_view schedule) {
  Problem problem = generalize(binder, binding, declared);
  if (!queue) {
    if (!schedule.empty() && schedule != cpuSchedule)
      binder.fail("the cpu device has only the schedule '" + std::string(cpuSchedule) + "'");
    return variants.get(problem.str(), [&] {
      auto code = std::make_shared<const CpuCode>(program, problem);
      ++compiled;
      return code;
    });
  }

  Target target = targetOf(*queue);
  RuntimeValues varying;
  if (adapts && schedule.empty() && !store.findResult(problem, target))
    varying = history.observe(problem);
  if (!varying.empty()) {
    varying.extents.insert(varying.extents.end(), declared.begin(), declared.end());
    try {
      std::shared_ptr<const Runnable> general =
          load(generalize(binder, binding, varying.extents, varying.strides), *queue, target, "");
      if (general->accepts(binding))
        return general;
    } catch (const CompileError &) { // NOLINT(bugprone-empty-catch)
      // Some bounds can be proved only for known extents.
    } catch (const ArgumentError &) { // NOLINT(bugprone-empty-catch)
      // A shape can't be evaluated at the end of a range.
    }
  }
  return load(problem, *queue, target, schedule);
}

std::string JitKernel::emit(Artifact artifact, const Request &request, const EmitOptions &options) {
  if (artifact == Artifact::Ptx)
    return KernelImpl::emit(artifact, request, options);
  Problem problem = problemFor(request);
  Target target = targetOf(request.placement, options.arch);
  std::string schedule = options.schedule.empty() ? binaryFor(request, options)->schedule
                                                  : std::string(options.schedule);
  if (artifact == Artifact::Mlir)
    return emitMlir(program, problem, target.gpu, schedule);
  if (artifact == Artifact::Cubin) {
    target.needsCubin = true;
    return cubinOf(*obtainBinary(problem, target, schedule));
  }
  std::string text;
  for (const std::string &remark : compileForGpu(program, problem, target.gpu, schedule).remarks)
    text += remark + "\n";
  return text;
}

TuneResult JitKernel::tune(const Request &request, const TuneOptions &options) {
  Problem problem = problemFor(request);
  if (request.placement.device == Device::Cpu)
    return {problem.str(), std::string(cpuSchedule), timeOnCpu(request.binding, "")};
  Queue queue = request.placement.enter(options.stream);
  queue.refuseCapture("tune");
  Target target = targetOf(queue);

  bool searchesAfresh = options.force || options.exhaustive;
  std::optional<TuningRecord> stored =
      searchesAfresh ? std::nullopt : store.findResult(problem, target);
  if (stored && chooseBinary(problem, target, "")->schedule == stored->schedule) {
    forgetCalls();
    return {stored->problem, stored->schedule, stored->microseconds};
  }

  std::optional<std::string> seed =
      searchesAfresh || stored ? std::nullopt : store.findNearbySchedule(problem, target);
  SweepOutcome outcome = sweep({program, problem, target, request.binding, queue, options, seed,
                                binaries.peek(keyOf(problem, target, ""))});
  const std::string &schedule = outcome.result.schedule;
  store.putBinary(outcome.winner, target, schedule);
  binaries.get(keyOf(problem, target, schedule),
               [&] { return std::make_shared<const Binary>(outcome.winner); });
  store.putResult(target, outcome.result);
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
  Bench bench(request.binding, queue, Bench::Copies::Cold);
  double rough = bench.roughTime(*code);
  if (queue.driver.isSimulated())
    return rough;
  const Runnable *contender = code.get();
  return bench.race({&contender, 1}, bench.quickTime(bench.capture(*code, rough)), timingSeconds)
      .front();
}

CheckResult JitKernel::check(const Request &request, const CallOptions &options) {
  if (request.placement.device == Device::Cpu) {
    find(request.binding, nullptr, options.schedule);
    return {.message = "the cpu device is the reference, so there is nothing to compare it with"};
  }
  Queue queue = request.placement.enter(options.stream);
  queue.refuseCapture("check a kernel");
  std::shared_ptr<const Runnable> code = find(request.binding, &queue, options.schedule);
  std::vector<HostTensor> results =
      Bench(request.binding, queue, Bench::Copies::One).freshResults(*code);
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
