#include "isaac/Kernel.h"

#include "JIT/KernelImpl.h"

using namespace isaac;
using Needs = Request::Needs;

void Kernel::operator()(Arguments arguments, Outputs outputs, const CallOptions &options) const {
  impl->call(arguments, outputs, options);
}

const KernelInfo &Kernel::info() const { return impl->binder.info(); }

Device Kernel::device() const { return impl->device; }

KernelStatistics Kernel::statistics() const { return impl->statistics(); }

static std::vector<TensorView> viewsFrom(const Binder &binder, Arguments arguments,
                                         Binder::Missing allowed, unsigned first) {
  Binding binding(binder.signature);
  binder.bind(arguments, {}, binding, allowed);
  std::vector<TensorView> views;
  for (unsigned i = first; i < binding.size(); ++i)
    if (binding.slots[i].view)
      views.push_back(*binding.slots[i].view);
  return views;
}

std::vector<TensorView> Kernel::outputsFor(Arguments arguments) const {
  return viewsFrom(impl->binder, arguments, Binder::Missing::Outputs, impl->binder.firstOutput());
}

std::vector<TensorView> Kernel::tensorsFor(Arguments bindings) const {
  return viewsFrom(impl->binder, bindings, Binder::Missing::Anything, 0);
}

std::string Kernel::problem(Arguments arguments, Outputs outputs) const {
  return impl->problemFor({impl->binder, impl->device, arguments, outputs, Needs::Layouts}).str();
}

std::vector<std::string> Kernel::schedules(Arguments arguments, Outputs outputs) const {
  return impl->schedules({impl->binder, impl->device, arguments, outputs, Needs::Layouts});
}

std::string Kernel::schedule(Arguments arguments, Outputs outputs) const {
  Request request(impl->binder, impl->device, arguments, outputs, Needs::Layouts);
  if (request.placement.device == Device::Cpu)
    return std::string(detail::KernelImpl::cpuSchedule);
  return impl->binaryFor(request, {})->schedule;
}

size_t Kernel::workspaceBytes(Arguments arguments, Outputs outputs,
                              std::string_view schedule) const {
  Request request(impl->binder, impl->device, arguments, outputs, Needs::Layouts);
  if (request.placement.device == Device::Cpu)
    return 0;
  std::shared_ptr<const Binary> binary = impl->binaryFor(request, {.schedule = schedule});
  SymbolTable::Storage storage;
  SymbolTable symbols(impl->binder.signature, binary->problem);
  return binary->plan.workspaceBytes.evaluate(symbols.valuesFor(request.binding, storage));
}

std::string Kernel::emit(Artifact artifact, Arguments arguments, Outputs outputs,
                         const EmitOptions &options) const {
  return impl->emit(artifact, {impl->binder, impl->device, arguments, outputs, Needs::Layouts},
                    options);
}

TuneResult Kernel::tune(Arguments arguments, Outputs outputs, const TuneOptions &options) const {
  return impl->tune({impl->binder, impl->device, arguments, outputs, Needs::Inputs, options.stream},
                    options);
}

double Kernel::time(Arguments arguments, Outputs outputs, const CallOptions &options) const {
  return impl->time({impl->binder, impl->device, arguments, outputs, Needs::Inputs, options.stream},
                    options);
}

CheckResult Kernel::check(Arguments arguments, Outputs outputs, const CallOptions &options) const {
  return impl->check(
      {impl->binder, impl->device, arguments, outputs, Needs::Inputs, options.stream}, options);
}
