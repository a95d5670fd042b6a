#include "Tuner/RegionCalls.h"

#include <numeric>
#include <utility>

using namespace isaac;
using namespace isaac::driver;

/// `addresses` and `workspace` are those of the whole call.
static void bindRegion(const Region &region, const RegionCall &call,
                       std::span<const int64_t> symbols, const Binding::Addresses &addresses,
                       void *workspace, Binding &binding) {
  std::ranges::copy(symbols, binding.symbolValues.data());
  for (unsigned i = 0; i < binding.size(); ++i) {
    const Signature::Parameter &parameter = binding.signature.parameters[i];
    const Plan::Pointer &pointer = call.arguments[i];
    binding.addresses[i] =
        static_cast<std::byte *>(pointer.parameter ? addresses[*pointer.parameter] : workspace) +
        pointer.byteOffset.evaluate(symbols);
    Binding::Slot &slot = binding.slots[i];
    slot.view = nullptr;
    slot.overwrittenBy = slot.nextSameView = Binding::none;
    slot.memory = MemoryKind::Device;
    if (!parameter.isTensor())
      continue;
    auto evaluate = [&](const std::vector<Expr> &expressions) {
      std::vector<int64_t> values;
      values.reserve(expressions.size());
      for (const Expr &expression : expressions)
        values.push_back(expression.evaluate(symbols));
      return values;
    };
    slot.view =
        new (&slot.ownView) TensorView(binding.addresses[i], parameter.type,
                                       evaluate(parameter.shape), evaluate(region.strides[i]));
    slot.footprint = footprintOf(*slot.view).value_or(Footprint());
  }
}

void isaac::visitRegions(const Partition &partition, const Binary &binary, const Binding &binding,
                         const Queue &queue,
                         const std::function<void(const RegionVisit &)> &visit) {
  Executable code(binding.signature, binary, queue);
  size_t count = partition.regions().size();
  std::vector<double> times = Bench(binding, queue, Bench::Copies::One).timeSteps(code);
  double total = std::reduce(times.begin(), times.end());
  std::vector<double> shares(count);
  std::vector<size_t> steps(count), calls(count);
  for (size_t step = 0; step < times.size(); ++step) {
    ++steps[binary.plan.steps[step].module];
    shares[binary.plan.steps[step].module] += total > 0 ? times[step] / total : 0;
  }
  for (const RegionCall &call : partition.calls())
    ++calls[call.region];

  Bench bench(binding, queue, Bench::Copies::One);
  size_t bytes = std::max<size_t>(code.workspaceBytes(binding), 1);
  std::shared_ptr<void> workspace = queue.context().allocate(bytes);
  SymbolTable::Storage storage;
  std::span<const int64_t> symbols =
      SymbolTable(binding.signature, binary.problem).valuesFor(binding, storage);
  size_t done = 0, first = 0, visited = 0;
  for (const RegionCall &call : partition.calls()) {
    // The regions are numbered in the order of their first calls.
    if (call.region == visited) {
      const Binding::Addresses &addresses =
          bench.runSteps(code, {static_cast<std::byte *>(workspace.get()), bytes},
                         std::exchange(done, first), first);
      const Region &region = partition.regions()[visited++];
      Binding own(region.program.signature);
      bindRegion(region, call, symbols, addresses, workspace.get(), own);
      visit({call.region, own, shares[call.region]});
    }
    first += steps[call.region] / calls[call.region];
  }
}
