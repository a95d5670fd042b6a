#include "JIT/Placement.h"

#include "Driver/HostDriver.h"
#include "Execution/Mirror.h"
#include "Simulator/Simulator.h"
#include "isaac/Buffer.h"

using namespace isaac;
using namespace isaac::driver;

static Driver &simulator() {
  static auto *const driver = new Driver(makeHostDriver(sim::kernelApi()));
  return *driver;
}

Queue Placement::enter(StreamHandle stream) const {
  if (device == Device::Sim)
    return {simulator(), Queue::anyGpu, nullptr};
  return {Driver::cuda(), gpu, stream};
}

void Placement::awaitGpu(StreamHandle stream) const {
  if (device == Device::Cuda || (!hasPinned && !hasManaged) || !Driver::tryCuda())
    return;
  Queue queue(Driver::cuda(), Queue::anyGpu, stream);
  queue.refuseCapture("run a kernel on the host");
  queue.synchronize();
}

int Placement::gpuOrCurrent() const {
  if (gpu != Queue::anyGpu)
    return gpu;
  const Context *context = Context::current(Driver::cuda());
  return context ? context->gpu : 0;
}

Location Placement::outputLocation() const {
  if (device != Device::Cuda || (gpu == Queue::anyGpu && (hasHost || hasPinned)))
    return {MemoryKind::Host};
  return {MemoryKind::Device, gpuOrCurrent()};
}

static Location locationOf(const Binding &binding, unsigned index, Device requested) {
  Location stated = binding.slots[index].view->location;
  if (stated.kind != MemoryKind::Unknown || !binding.hasElements(index) ||
      !binding.addresses[index]) [[likely]]
    return stated;
  // The host's devices don't start CUDA just to ask.
  bool isHostDevice = requested == Device::Sim || requested == Device::Cpu;
  return Driver::locateAny(binding.addresses[index], /*mayStart=*/!isHostDevice);
}

Placement isaac::place(const Binder &binder, Binding &binding, Device requested, Device fallback) {
  auto name = [&](unsigned index) { return "'" + binding.signature.parameters[index].name + "'"; };
  Placement placement = {requested};
  std::optional<unsigned> onGpu, onHost;
  bool sawHost = false;
  for (unsigned i = 0; i < binding.size(); ++i) {
    if (!binding.slots[i].view)
      continue;
    Location location = locationOf(binding, i, requested);
    binding.slots[i].memory = location.kind;
    if (location.kind == MemoryKind::Device) {
      if (onGpu && location.gpu != placement.gpu)
        binder.fail(name(*onGpu) + " is on GPU " + std::to_string(placement.gpu) + ", but " +
                    name(i) + " is on GPU " + std::to_string(location.gpu));
      onGpu = i;
      placement.gpu = location.gpu;
    } else if (location.kind == MemoryKind::Managed) {
      placement.hasManaged = true;
    } else if (location.kind != MemoryKind::Unknown) {
      sawHost = true;
      placement.hasPinned |= binding.hasElements(i) && location.kind == MemoryKind::Pinned;
      if (!onHost && binding.hasElements(i) && location.kind == MemoryKind::Host)
        onHost = i;
      bool wasStated = binding.slots[i].view->location.kind == MemoryKind::Host;
      if (requested == Device::Cuda && location.kind == MemoryKind::Host && !wasStated &&
          Driver::tryCuda())
        binder.fail(name(i) + " points to memory that the GPU can't reach; to have it copied over "
                              "and back, pass a hostView");
    }
  }

  placement.hasHost = onHost.has_value();
  if (requested == Device::Auto) {
    if (onGpu && onHost)
      binder.fail(name(*onGpu) + " is on a GPU, but " + name(*onHost) + " is on the host");
    if (onGpu || (placement.hasManaged && !onHost))
      placement.device = Device::Cuda;
    else
      placement.device = sawHost ? Device::Cpu : fallback;
  }
  if (onGpu && placement.device != Device::Cuda)
    binder.fail(name(*onGpu) + " is on a GPU, which the device '" +
                std::string(nameOf(placement.device)) + "' can't reach");
  return placement;
}

/// Registered and write-combined memory may have another address on the GPU.
static void *addressOnGpu(const Driver &driver, void *pinned) {
  CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_DEVICE_POINTER;
  CUdeviceptr address = 0;
  void *result = &address;
  driver.check(driver.pointerGetAttributes(1, &attribute, &result, toAddress(pinned)),
               "map pinned memory");
  return toPointer(address);
}

void isaac::runWithHostTensors(const Runnable &code, const Binding &binding,
                               const Placement &placement, const Queue &queue,
                               std::span<std::byte> workspace) {
  if (placement.hasHost)
    queue.refuseCapture("copy tensors from ordinary host memory");
  RelaxedCapture relaxed(queue.driver);
  Mirror mirror(binding, [&](unsigned i) { return binding.slots[i].memory == MemoryKind::Host; });
  std::shared_ptr<void> memory = queue.context().allocate(mirror.bytes());
  auto *block = static_cast<std::byte *>(memory.get());
  Binding::Addresses addresses = mirror.addressesIn(block);
  for (unsigned i = 0; i < binding.size(); ++i) {
    if (!binding.hasElements(i) || binding.slots[i].memory != MemoryKind::Pinned)
      continue;
    addresses[i] = addressOnGpu(queue.driver, binding.addresses[i]);
    if (!addresses[i])
      throw ArgumentError(binding.signature.name + ": '" + binding.signature.parameters[i].name +
                          "' points to pinned memory that this GPU can't reach");
  }

  for (const Mirror::Piece &piece : mirror.pieces())
    if (piece.isRead)
      queue.copy(block + piece.offset, piece.original, piece.bytes);
  code.run(binding, addresses, &queue, workspace);
  for (const Mirror::Piece &piece : mirror.pieces()) {
    if (!piece.isWritten)
      continue;
    const Binding::Slot &slot = binding.slots[piece.parameter];
    if (piece.bytes == slot.view->size() * bytesOf(slot.view->type)) {
      queue.copy(piece.original, block + piece.offset, piece.bytes);
      continue;
    }
    // What lies between the view's elements isn't ours to write.
    std::shared_ptr<void> whole = allocate(piece.bytes, {MemoryKind::Host});
    queue.copy(whole.get(), block + piece.offset, piece.bytes);
    queue.synchronize();
    copyElements(*slot.view, static_cast<std::byte *>(whole.get()) - slot.footprint.begin);
  }
  if (placement.hasHost)
    queue.synchronize();
}
