#include "isaac/Device.h"

#include "Driver/Queue.h"
#include "isaac/Error.h"

using namespace isaac;
using namespace isaac::driver;

constexpr std::array<std::string_view, 4> deviceNames = {"auto", "cuda", "sim", "cpu"};

std::string_view isaac::nameOf(Device device) { return deviceNames[static_cast<size_t>(device)]; }

std::optional<Device> isaac::parseDevice(std::string_view name) {
  for (size_t i = 0; i < deviceNames.size(); ++i)
    if (deviceNames[i] == name)
      return static_cast<Device>(i);
  return std::nullopt;
}

int isaac::gpuCount() {
  const Driver *driver = Driver::tryCuda();
  return driver ? driver->gpuCount() : 0;
}

GpuInfo isaac::gpuInfo(int gpu) { return Driver::cuda().describe(gpu); }

Location isaac::locate(const void *pointer) {
  return Driver::locateAny(pointer, /*mayStart=*/true);
}

void isaac::synchronize(StreamHandle stream) {
  Queue(Driver::cuda(), Queue::anyGpu, stream).synchronize();
}

// The per-thread stream serves to enter a context because, unlike the null one, it may be asked
// about while another stream is capturing.
Stream::Stream(int gpu, Order order)
    : handle(Queue(Driver::cuda(), gpu, CU_STREAM_PER_THREAD)
                 .context()
                 .createStream(order == Order::Independent ? CU_STREAM_NON_BLOCKING
                                                           : CU_STREAM_DEFAULT)) {}

Event::Event(int gpu)
    : handle(Queue(Driver::cuda(), gpu, CU_STREAM_PER_THREAD).context().createEvent()), gpu(gpu) {}

void Event::record(StreamHandle stream) { Queue(Driver::cuda(), gpu, stream).record(handle.get()); }

void Event::block(StreamHandle stream) const {
  Queue queue(Driver::cuda(), Queue::anyGpu, stream);
  queue.driver.check(queue.driver.streamWaitEvent(stream, handle.get(), 0), "wait for an event");
}

void Event::synchronize() const {
  Queue queue(Driver::cuda(), gpu, CU_STREAM_PER_THREAD);
  RelaxedCapture relaxed(queue.driver);
  queue.driver.check(queue.driver.eventSynchronize(handle.get()), "wait for an event");
}

double Event::microsecondsSince(const Event &start) const {
  return Queue(Driver::cuda(), gpu, CU_STREAM_PER_THREAD)
      .microsecondsBetween(start.handle.get(), handle.get());
}
