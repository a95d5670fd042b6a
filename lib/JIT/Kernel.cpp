#include "isaac/Kernel.h"

#include "JIT/KernelImpl.h"

using namespace isaac;
using Needs = Request::Needs;

void Kernel::operator()(List<Argument> arguments, List<TensorView> outputs,
                        const CallOptions &options) const {
  impl->call(arguments, outputs, options);
}

const KernelInfo &Kernel::info() const { return impl->binder.info(); }

Device Kernel::device() const { return impl->device; }

KernelStatistics Kernel::statistics() const { return impl->statistics(); }

static std::vector<TensorView> viewsFrom(const Binder &binder, List<Argument> arguments,
                                         Binder::Missing allowed, unsigned first) {
  Binding binding(binder.signature);
  binder.bind(arguments, {}, binding, allowed);
  std::vector<TensorView> views;
  for (unsigned i = first; i < binding.size(); ++i)
    if (binding.slots[i].view)
      views.push_back(*binding.slots[i].view);
  return views;
}

std::vector<TensorView> Kernel::outputsFor(List<Argument> arguments) const {
  return viewsFrom(impl->binder, arguments, Binder::Missing::Outputs, impl->binder.firstOutput());
}

std::vector<TensorView> Kernel::tensorsFor(List<Argument> bindings) const {
  return viewsFrom(impl->binder, bindings, Binder::Missing::Anything, 0);
}

std::string Kernel::problem(List<Argument> arguments, List<TensorView> outputs) const {
  return impl->problemFor({impl->binder, impl->device, arguments, outputs, Needs::Layouts}).str();
}

std::vector<std::string> Kernel::schedules(List<Argument> arguments,
                                           List<TensorView> outputs) const {
  return impl->schedules({impl->binder, impl->device, arguments, outputs, Needs::Layouts});
}

std::string Kernel::schedule(List<Argument> arguments, List<TensorView> outputs) const {
  Request request(impl->binder, impl->device, arguments, outputs, Needs::Layouts);
  if (request.placement.device == Device::Cpu)
    return std::string(detail::KernelImpl::cpuSchedule);
  return impl->binaryFor(request, {})->schedule;
}

size_t Kernel::workspaceBytes(List<Argument> arguments, List<TensorView> outputs,
                              std::string_view schedule) const {
  Request request(impl->binder, impl->device, arguments, outputs, Needs::Layouts);
  if (request.placement.device == Device::Cpu)
    return 0;
  std::shared_ptr<const Binary> binary = impl->binaryFor(request, {.schedule = schedule});
  SymbolTable::Storage storage;
  SymbolTable symbols(impl->binder.signature, binary->problem);
  return binary->plan.workspaceBytes.evaluate(symbols.valuesFor(request.binding, storage));
}

CallPlan Kernel::plan(List<Argument> arguments, List<TensorView> outputs,
                      const EmitOptions &options) const {
  return impl->plan({impl->binder, impl->device, arguments, outputs, Needs::Layouts}, options);
}

std::string Kernel::emit(Artifact artifact, List<Argument> arguments, List<TensorView> outputs,
                         const EmitOptions &options) const {
  return impl->emit(artifact, {impl->binder, impl->device, arguments, outputs, Needs::Layouts},
                    options);
}

TuneResult Kernel::tune(List<Argument> arguments, List<TensorView> outputs,
                        const TuneOptions &options) const {
  return impl->tune({impl->binder, impl->device, arguments, outputs, Needs::Inputs, options.stream},
                    options);
}

double Kernel::time(List<Argument> arguments, List<TensorView> outputs,
                    const CallOptions &options) const {
  return impl->time({impl->binder, impl->device, arguments, outputs, Needs::Inputs, options.stream},
                    options);
}

std::vector<double> Kernel::timeLaunches(List<Argument> arguments, List<TensorView> outputs,
                                         const CallOptions &options) const {
  return impl->timeLaunches(
      {impl->binder, impl->device, arguments, outputs, Needs::Inputs, options.stream}, options);
}

CheckResult Kernel::check(List<Argument> arguments, List<TensorView> outputs,
                          const CallOptions &options) const {
  return impl->check(
      {impl->binder, impl->device, arguments, outputs, Needs::Inputs, options.stream}, options);
}
