#include "JIT/KernelImpl.h"

#include <algorithm>

using namespace isaac;
using namespace isaac::driver;
using detail::KernelImpl;

constexpr size_t maxRememberedCalls = 4096;
constexpr size_t maxRememberedBytes = size_t{16} << 20;

Request::Request(const Binder &binder, Device device, List<Argument> arguments,
                 List<TensorView> outputs, Needs needs, StreamHandle stream)
    : binding(binder.signature) {
  binder.bind(arguments, outputs, binding);
  for (unsigned i = 0; i < binder.firstOutput() && needs == Needs::Inputs; ++i)
    if (binding.hasElements(i) && !binding.addresses[i])
      binder.fail("'" + binder.signature.parameters[i].name + "' has no data");
  checkAddresses(binder, binding, /*needsData=*/false);
  checkLayouts(binder, binding);
  placement = place(binder, binding, device, needs == Needs::Inputs ? Device::Cpu : Device::Cuda);
  if (needs == Needs::Inputs)
    placement.awaitGpu(stream);
}

void KernelImpl::allocateOutputs(Binding &binding, Placement &placement,
                                 const CallOptions &options) const {
  if (!options.allocate)
    binder.fail("the outputs are missing; give them, or a way to allocate them");
  for (unsigned i = binder.firstOutput(); i < binding.size(); ++i) {
    TensorView &wanted = binding.slots[i].ownView;
    wanted.location = placement.outputLocation();
    binder.bindAllocated(i, options.allocate(i - binder.firstOutput(), wanted), binding);
  }
  placement = place(binder, binding, placement.device, placement.device);
}

/// Has no data where the stream's arena is to be used.
static std::span<std::byte> callersWorkspace(const Runnable &code, const Binding &binding,
                                             const Queue &queue, const CallOptions &options) {
  void *data = options.workspace;
  size_t bytes = options.workspaceBytes;
  if (!data && options.allocateWorkspace && !queue.driver.isSimulated()) {
    bytes = code.workspaceBytes(binding);
    if (bytes > 0)
      data = options.allocateWorkspace(bytes, {MemoryKind::Device, queue.context().gpu});
  }
  return {static_cast<std::byte *>(data), data ? bytes : 0};
}

void KernelImpl::call(List<Argument> arguments, List<TensorView> outputs,
                      const CallOptions &options) {
  Binding binding(binder.signature);
  binder.bind(arguments, outputs, binding);
  Placement placement = place(binder, binding, device, Device::Cpu);
  if (outputs.empty() && binder.firstOutput() < binding.size())
    allocateOutputs(binding, placement, options);
  checkAddresses(binder, binding, /*needsData=*/true);
  placement.awaitGpu(options.stream);

  if (placement.device == Device::Cpu) {
    find(binding, nullptr, options.schedule)->run(binding, binding.addresses, nullptr);
    return;
  }
  Queue queue = placement.enter(options.stream);
  std::shared_ptr<const Runnable> code = find(binding, &queue, options.schedule);
  std::span<std::byte> workspace = callersWorkspace(*code, binding, queue, options);
  if (placement.device == Device::Cuda && (placement.hasHost || placement.hasPinned))
    runWithHostTensors(*code, binding, placement, queue, workspace);
  else
    code->run(binding, binding.addresses, &queue, workspace);
}

std::shared_ptr<const Runnable> KernelImpl::find(const Binding &binding, const Queue *queue,
                                                 std::string_view schedule) {
  // It keeps its capacity, so that a warm call doesn't allocate.
  thread_local std::string scratch;
  std::string &key = scratch;
  auto context = reinterpret_cast<uintptr_t>(queue ? &queue->context() : nullptr);
  key.assign(reinterpret_cast<const char *>(&context), sizeof(context));
  key += static_cast<char>(tunesFirst(queue));
  appendCallKey(binding, key);
  key += schedule;

  std::unique_lock lock(mutex);
  if (auto known = calls.find(key); known != calls.end()) [[likely]]
    return known->second;
  uint64_t startedIn = generation;
  lock.unlock();

  std::string ownKey = key;
  checkLayouts(binder, binding);
  std::shared_ptr<const Runnable> code = prepare(binding, queue, schedule);
  lock.lock();
  if (calls.size() >= std::min(maxRememberedCalls, maxRememberedBytes / ownKey.size()))
    calls.clear();
  if (generation == startedIn)
    calls.emplace(std::move(ownKey), code);
  return code;
}

void KernelImpl::forgetCalls() {
  std::lock_guard lock(mutex);
  calls.clear();
  ++generation;
}

void KernelImpl::refuseWithoutCompiler(std::string_view action) const {
  throw Error(binder.signature.name + " was compiled ahead of time, so it can't " +
              std::string(action));
}

std::vector<std::string> KernelImpl::schedules(const Request &request) {
  return {binaryFor(request, {})->schedule};
}

CallPlan KernelImpl::plan(const Request &, const EmitOptions &) {
  refuseWithoutCompiler("show its plan");
}

std::string KernelImpl::emit(Artifact artifact, const Request &request,
                             const EmitOptions &options) {
  if (artifact != Artifact::Ptx && artifact != Artifact::Cubin)
    refuseWithoutCompiler("show its IR or remarks");
  std::shared_ptr<const Binary> binary = binaryFor(request, options);
  if (artifact == Artifact::Cubin)
    return cubinOf(*binary);
  std::string text;
  for (const Binary::Module &module : binary->modules)
    text += module.ptx;
  return text;
}

std::string KernelImpl::cubinOf(const Binary &binary) const {
  if (binary.plan.steps.empty())
    throw Error(binder.signature.name + " launches nothing for these shapes, so it has no cubin");
  if (binary.modules.size() > 1)
    throw Error(binder.signature.name +
                " has a cubin for each of its regions, which only an archive can hold");
  if (binary.modules.front().cubin.empty())
    throw Error("a cubin needs the ptxas of CUDA 13, on the PATH or under CUDA_HOME, to run to its "
                "end, and room in TMPDIR");
  return binary.modules.front().cubin;
}

TuneResult KernelImpl::tune(const Request &, const TuneOptions &) {
  refuseWithoutCompiler("be tuned");
}

const Program &KernelImpl::origin() const { refuseWithoutCompiler("give its source or gradient"); }

const CompileOptions &KernelImpl::compileOptions() const { refuseWithoutCompiler("be compiled"); }

double KernelImpl::time(const Request &, const CallOptions &) {
  refuseWithoutCompiler("time itself");
}

std::vector<double> KernelImpl::timeLaunches(const Request &, const CallOptions &) {
  refuseWithoutCompiler("time itself");
}

CheckResult KernelImpl::check(const Request &, const CallOptions &) {
  refuseWithoutCompiler("check itself");
}

size_t isaac::pickKernel(std::span<const std::string> names, const std::string &wanted,
                         const std::string &file) {
  if (wanted.empty() && names.size() == 1)
    return 0;
  if (auto found = std::ranges::find(names, wanted); found != names.end())
    return found - names.begin();
  if (names.empty())
    throw CompileError(file + " has no kernel");
  std::string message = file + (wanted.empty() ? " has several kernels; name one of"
                                               : " has no kernel '" + wanted + "'; it has");
  for (size_t i = 0; i < names.size(); ++i)
    message += (i == 0 ? " " : ", ") + names[i];
  throw CompileError(message);
}
