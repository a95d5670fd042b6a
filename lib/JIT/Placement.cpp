#include "JIT/Placement.h"

#include "Driver/HostDriver.h"
#include "Launch/Mirror.h"
#include "Simulator/Simulator.h"
#include "isaac/Buffer.h"

#include <bit>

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
  if (device == Device::Cuda || (pinned == 0 && !hasManaged) || !Driver::tryCuda())
    return;
  Queue queue(Driver::cuda(), Queue::anyGpu, stream);
  queue.refuseCapture("run a kernel on the host");
  queue.synchronize();
}

int Placement::gpuOrCurrent() const {
  if (gpu != Queue::anyGpu)
    return gpu;
  const Context *context = Driver::cuda().currentContext();
  return context ? context->gpu : 0;
}

Location Placement::outputLocation() const {
  if (device != Device::Cuda || (gpu == Queue::anyGpu && (onHost | pinned) != 0))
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
  const Driver *driver = isHostDevice ? Driver::startedCuda() : Driver::tryCuda();
  return driver ? driver->locate(binding.addresses[index]) : Location{MemoryKind::Host};
}

Placement isaac::place(const Binder &binder, const Binding &binding, Device requested,
                       Device fallback) {
  auto name = [&](unsigned index) { return "'" + binding.signature.parameters[index].name + "'"; };
  Placement placement = {requested};
  std::optional<unsigned> onGpu;
  bool sawHost = false;
  for (unsigned i = 0; i < binding.size(); ++i) {
    if (!binding.slots[i].view)
      continue;
    Location location = locationOf(binding, i, requested);
    uint64_t bit = binding.hasElements(i) ? uint64_t{1} << i : 0;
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
      (location.kind == MemoryKind::Host ? placement.onHost : placement.pinned) |= bit;
      bool wasStated = binding.slots[i].view->location.kind == MemoryKind::Host;
      if (requested == Device::Cuda && location.kind == MemoryKind::Host && !wasStated &&
          Driver::tryCuda())
        binder.fail(name(i) + " points to memory that the GPU can't reach; to have it copied over "
                              "and back, pass a hostView");
    }
  }

  if (requested == Device::Auto) {
    if (onGpu && placement.onHost != 0)
      binder.fail(name(*onGpu) + " is on a GPU, but " + name(std::countr_zero(placement.onHost)) +
                  " is on the host");
    if (onGpu || (placement.hasManaged && placement.onHost == 0))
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
  if (placement.onHost != 0)
    queue.refuseCapture("copy tensors from ordinary host memory");
  RelaxedCapture relaxed(queue.driver);
  Mirror mirror(binding, [&](unsigned i) { return (placement.onHost >> i & 1) != 0; });
  std::shared_ptr<void> memory = queue.context().allocate(mirror.bytes());
  auto *block = static_cast<std::byte *>(memory.get());
  Binding::Addresses addresses = mirror.addressesIn(block);
  for (unsigned i = 0; i < binding.size(); ++i) {
    if ((placement.pinned >> i & 1) == 0)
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
  if (placement.onHost != 0)
    queue.synchronize();
}
