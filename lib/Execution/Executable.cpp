#include "Execution/Executable.h"

#include "Driver/Queue.h"
#include "Driver/TensorMap.h"
#include "isaac/Error.h"

#include <algorithm>
#include <bit>

using namespace isaac;
using namespace isaac::driver;

/// A step with up to so many needs no allocation.
constexpr size_t fewStepParameters = 256;
constexpr size_t fewStepTensorMaps = 32;
/// The version of CUDA from which a graph can hold a dependent launch.
constexpr int dependentGraphsVersion = 12030;
/// Unloading waits for the GPU, so it is done in batches.
constexpr size_t unloadBatch = 32;

static bool fitsSignature(const Plan::Pointer &pointer, const Signature &signature) {
  return !pointer.parameter || (*pointer.parameter < signature.parameters.size() &&
                                signature.parameters[*pointer.parameter].isTensor());
}

static bool isWellFormed(const Plan::TensorMap &map) {
  size_t rank = map.dims.size();
  return rank >= 1 && rank <= TensorMapRecipe::maxRank && map.byteStrides.size() == rank - 1 &&
         map.box.size() == rank &&
         (map.elementStrides.empty() || map.elementStrides.size() == rank) &&
         std::has_single_bit(map.elementBytes) && map.elementBytes <= 8;
}

/// The bytes that the plan passes for a parameter, or 0 if the parameter is malformed.
static size_t bytesPassed(const Plan::Parameter &parameter, const Signature &signature,
                          const Problem &problem) {
  if (const auto *pointer = std::get_if<Plan::Pointer>(&parameter))
    return fitsSignature(*pointer, signature) ? sizeof(void *) : 0;
  if (const auto *map = std::get_if<Plan::TensorMap>(&parameter))
    return fitsSignature(map->base, signature) && isWellFormed(*map) ? sizeof(CUtensorMap) : 0;
  const auto *scalar = std::get_if<Plan::ScalarValue>(&parameter);
  if (!scalar)
    return sizeof(int64_t);
  if (scalar->parameter >= signature.parameters.size())
    return 0;
  const Signature::Parameter &declared = signature.parameters[scalar->parameter];
  return bytesOf(declared.typeVariable
                     ? problem.types.at(signature.typeVariables[*declared.typeVariable])
                     : declared.type);
}

/// The driver takes each parameter's size from the code, and would misread a plan that disagrees.
static void checkParameters(const Driver &driver, CUfunction function, const Plan::Step &step,
                            const Signature &signature, const Problem &problem) {
  for (size_t i = 0; i < step.parameters.size(); ++i) {
    size_t passed = bytesPassed(step.parameters[i], signature, problem);
    size_t offset = 0;
    size_t bytes = passed;
    if (driver.funcGetParamInfo)
      driver.checkKernelCall(driver.funcGetParamInfo(function, i, &offset, &bytes),
                             "find a parameter of", step.entry);
    if (passed == 0 || passed != bytes)
      throw CompileError("the launch plan of " + step.entry +
                         " disagrees with its code on parameter " + std::to_string(i));
  }
}

/// A multiprocessor changes its share of shared memory only when it is idle. So the next step can
/// set itself up beside a short one only if that runs with the share that it needs. A long step
/// needs the L1 cache more.
static bool precedesLargeBlocks(const Plan::Step &step, const Plan &plan) {
  constexpr int64_t fewThreads = 64 << 10;
  constexpr unsigned muchShared = 32 << 10;
  return &step != &plan.steps.back() && (&step + 1)->sharedBytes > muchShared &&
         step.grid.isConstant() && step.grid.value <= fewThreads / step.threads;
}

Executable::Executable(const Signature &signature, const Binary &binary, const Queue &queue)
    : plan(binary.plan), symbolTable(signature, binary.problem) {
  if (plan.steps.empty())
    return;
  if (!queue.capturingGraph())
    queue.context().releaseUnused(unloadBatch);
  const Driver &driver = queue.driver;
  RelaxedCapture relaxed(driver);
  modules.resize(binary.modules.size());
  // Steps may share a function, which must then suit the largest.
  std::map<CUfunction, unsigned> sharedBytes;
  for (const Plan::Step &step : plan.steps) {
    std::shared_ptr<CUmod_st> &module = modules[step.module];
    if (const Binary::Module &code = binary.modules[step.module]; !module)
      module = queue.context().loadModule(code.cubin, code.ptx, signature.name);
    CUfunction function = nullptr;
    driver.checkKernelCall(driver.moduleGetFunction(&function, module.get(), step.entry.c_str()),
                           "find", step.entry);
    checkParameters(driver, function, step, signature, binary.problem);
    auto set = [&](CUfunction_attribute attribute, unsigned value) {
      driver.checkKernelCall(driver.funcSetAttribute(function, attribute, static_cast<int>(value)),
                             "reserve resources for", step.entry);
    };
    if (unsigned &reserved = sharedBytes[function]; step.sharedBytes > reserved) {
      reserved = step.sharedBytes;
      set(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, reserved);
    }
    if (precedesLargeBlocks(step, plan))
      set(CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, CU_SHAREDMEM_CARVEOUT_MAX_SHARED);
    if (step.clusterSize > Context::portableClusterSize)
      set(CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1);
    functions.push_back(function);
    mostParameters = std::max(mostParameters, step.parameters.size());
    mostTensorMaps = std::max<size_t>(
        mostTensorMaps, std::ranges::count_if(step.parameters, [](const auto &parameter) {
          return std::holds_alternative<Plan::TensorMap>(parameter);
        }));
  }
}

namespace {

/// Evaluates a plan's steps for one call, and launches them.
struct Launcher {
  const Queue &queue;
  const Binding::Addresses &addresses;
  std::span<const int64_t> symbols;
  void *workspace;
  /// Room for any step's parameters.
  SmallArray<void *, fewStepParameters> pointers;
  SmallArray<uint64_t, fewStepParameters> words;
  SmallArray<CUtensorMap, fewStepTensorMaps> maps;

  int64_t evaluate(const Expr &expr) const {
    return expr.isConstant() ? expr.value : expr.evaluate(symbols);
  }

  CUdeviceptr addressOf(const Plan::Pointer &pointer) const {
    return toAddress(pointer.parameter ? addresses[*pointer.parameter] : workspace) +
           evaluate(pointer.byteOffset);
  }

  void encode(const Plan::TensorMap &map, CUtensorMap &encoded, std::string_view entry) const {
    TensorMapRecipe recipe = {.rank = static_cast<uint16_t>(map.dims.size()),
                              .elementBytes = static_cast<uint16_t>(map.elementBytes),
                              .swizzleBytes = static_cast<uint16_t>(map.swizzleBytes),
                              .roundsToTf32 = map.roundsToTf32};
    for (size_t i = 0; i < recipe.rank; ++i) {
      recipe.dims[i] = evaluate(map.dims[i]);
      if (recipe.dims[i] == 0) {
        // An empty tensor can't be encoded, and no copy is made from it.
        encoded = {};
        return;
      }
      recipe.box[i] = map.box[i];
      recipe.elementStrides[i] = map.elementStrides.empty() ? 1 : map.elementStrides[i];
    }
    for (size_t i = 0; i + 1 < recipe.rank; ++i)
      recipe.byteStrides[i] = evaluate(map.byteStrides[i]);
    recipe.address = addressOf(map.base);
    queue.driver.checkKernelCall(queue.context().tensorMaps.encode(recipe, encoded),
                                 "encode a tensor map for", entry);
  }

  void launch(const Plan::Step &step, CUfunction function) {
    int64_t grid = evaluate(step.grid);
    if (grid == 0)
      return;
    if (grid < 0 || grid > INT32_MAX)
      throw ArgumentError(step.entry + " would need " + std::to_string(grid) +
                          " blocks, which no launch can have");

    CUtensorMap *nextMap = maps.data();
    for (size_t i = 0; i < step.parameters.size(); ++i) {
      const Plan::Parameter &parameter = step.parameters[i];
      pointers[i] = &words[i];
      if (const auto *pointer = std::get_if<Plan::Pointer>(&parameter)) {
        words[i] = addressOf(*pointer);
      } else if (const auto *scalar = std::get_if<Plan::ScalarValue>(&parameter)) {
        pointers[i] = addresses[scalar->parameter];
      } else if (const auto *map = std::get_if<Plan::TensorMap>(&parameter)) {
        encode(*map, *nextMap, step.entry);
        pointers[i] = nextMap++;
      } else if (const auto *direction = std::get_if<Plan::Direction>(&parameter)) {
        words[i] = direction->isBackwards;
      } else {
        words[i] = evaluate(std::get<Expr>(parameter));
      }
    }

    std::array<CUlaunchAttribute, 2> attributes = {};
    CUlaunchConfig config = {.gridDimX = static_cast<unsigned>(grid),
                             .gridDimY = 1,
                             .gridDimZ = 1,
                             .blockDimX = step.threads,
                             .blockDimY = 1,
                             .blockDimZ = 1,
                             .sharedMemBytes = step.sharedBytes,
                             .hStream = queue.stream,
                             .attrs = attributes.data(),
                             .numAttrs = 0};
    if (step.clusterSize > 1) {
      CUlaunchAttribute &cluster = attributes[config.numAttrs++];
      cluster.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
      cluster.value.clusterDim = {step.clusterSize, 1, 1};
    }
    if (step.dependentLaunch &&
        (!queue.capturingGraph() || queue.driver.version >= dependentGraphsVersion)) {
      CUlaunchAttribute &dependent = attributes[config.numAttrs++];
      dependent.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
      dependent.value.programmaticStreamSerializationAllowed = 1;
    }
    CUresult status = queue.driver.launchKernelEx(
        &config, function, step.parameters.empty() ? nullptr : pointers.data(), nullptr);
    queue.driver.checkKernelCall(status, "launch", step.entry);
  }
};

} // namespace

static void nameAccessibleRanges(const Driver &driver, const Binding &binding,
                                 const Binding::Addresses &addresses, void *workspace,
                                 size_t workspaceBytes) {
  std::vector<AccessibleRange> ranges = {{toAddress(workspace), workspaceBytes, true}};
  for (unsigned i = 0; i < binding.size(); ++i) {
    if (!binding.hasElements(i))
      continue;
    const Footprint &footprint = binding.slots[i].footprint;
    ranges.push_back({static_cast<uintptr_t>(toAddress(addresses[i]) + footprint.begin),
                      footprint.bytes(), binding.signature.parameters[i].isWritten()});
  }
  driver.setAccessibleRanges(ranges.data(), ranges.size());
}

bool Executable::accepts(const Binding &binding) const {
  SymbolTable::Storage storage;
  std::span<const int64_t> symbols = symbolTable.valuesFor(binding, storage);
  return std::ranges::all_of(
      plan.checks, [&](const Check &check) { return check.condition.evaluate(symbols) != 0; });
}

size_t Executable::workspaceBytes(const Binding &binding) const {
  if (plan.workspaceBytes.isConstant())
    return plan.workspaceBytes.value;
  SymbolTable::Storage storage;
  return plan.workspaceBytes.evaluate(symbolTable.valuesFor(binding, storage));
}

void Executable::run(const Binding &binding, const Binding::Addresses &addresses,
                     const Queue *queue, std::span<std::byte> workspace) const {
  runSteps(binding, addresses, queue, workspace, 0, plan.steps.size());
}

void Executable::runSteps(const Binding &binding, const Binding::Addresses &addresses,
                          const Queue *queue, std::span<std::byte> workspace, size_t first,
                          size_t end) const {
  SymbolTable::Storage storage;
  Launcher launcher = {*queue,
                       addresses,
                       symbolTable.valuesFor(binding, storage),
                       workspace.data(),
                       decltype(Launcher::pointers)(mostParameters),
                       decltype(Launcher::words)(mostParameters),
                       decltype(Launcher::maps)(mostTensorMaps)};
  const std::string &name = binding.signature.name;
  for (const Check &check : plan.checks)
    if (!launcher.evaluate(check.condition))
      throw ArgumentError(name + ": " + check.message);

  auto needed = static_cast<size_t>(launcher.evaluate(plan.workspaceBytes));
  Arenas &arenas = queue->context().arenas;
  Arenas::Lease lease;
  if (needed > 0 && !workspace.data()) {
    lease = arenas.lease(*queue, needed);
    launcher.workspace = lease.data;
  } else if (needed > 0 && (workspace.size() < needed ||
                            toAddress(workspace.data()) % Plan::workspaceAlignment != 0)) {
    throw ArgumentError(name + ": the workspace must have " + std::to_string(needed) +
                        " bytes and be aligned to " + std::to_string(Plan::workspaceAlignment));
  }

  if (queue->capturingGraph())
    for (const std::shared_ptr<CUmod_st> &module : modules)
      if (module)
        arenas.retainInGraph(*queue, module);
  if (queue->driver.isSimulated())
    nameAccessibleRanges(queue->driver, binding, addresses, launcher.workspace, needed);
  for (size_t i = first; i < end; ++i)
    launcher.launch(plan.steps[i], functions[i]);
}
