#include "Target/ModuleGpu.h"

namespace isaac {

using namespace mlir;

FailureOr<Gpu> getGpu(Operation *op) {
  for (; op; op = op->getParentOp()) {
    Attribute attribute = op->getDiscardableAttr(gpuAttributeName);
    if (!attribute)
      continue;
    auto name = dyn_cast<StringAttr>(attribute);
    if (!name)
      return emitError(op->getLoc()) << "'" << StringRef(gpuAttributeName) << "' must be a string";
    if (std::optional<Gpu> gpu = findGpu(name.getValue()))
      return *gpu;
    return emitError(op->getLoc()) << describeUnknownGpu(name.getValue());
  }
  return defaultGpu();
}

void setGpu(ModuleOp module, const Gpu &gpu) {
  module->setDiscardableAttr(gpuAttributeName, StringAttr::get(module.getContext(), gpu.name()));
}

} // namespace isaac
