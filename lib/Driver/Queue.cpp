#include "Driver/Queue.h"

#include "isaac/Error.h"

using namespace isaac;
using namespace isaac::driver;

static bool isDefaultStream(CUstream stream) {
  return !stream || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
}

Queue::Queue(Driver &driver, int gpu, CUstream stream)
    : driver(driver), stream(stream), entered(Context::current(driver)) {
  if (!entered || (gpu != anyGpu && entered->gpu != gpu))
    enter(driver.primaryContext(gpu == anyGpu ? 0 : gpu));
  askCapture();
  // Some drivers count questions about a capturing stream as a fault in the capture.
  if (!isDefaultStream(stream) && !graph) {
    CUcontext owner = nullptr;
    driver.check(driver.streamGetCtx(stream, &owner), "get the stream's context");
    if (owner != entered->handle)
      enter(owner);
  }
  if (gpu != anyGpu && entered->gpu != gpu)
    throw ArgumentError("the stream is on GPU " + std::to_string(entered->gpu) +
                        ", but the memory is on GPU " + std::to_string(gpu));
}

Queue::Queue(Context &context, CUstream stream)
    : driver(context.driver), stream(stream), entered(Context::current(driver)) {
  if (entered != &context)
    enter(context.handle);
  askCapture();
}

void Queue::enter(CUcontext handle) {
  driver.check(driver.ctxPushCurrent(handle), "enter a context");
  ++pushes.count;
  entered = Context::current(driver);
}

void Queue::askCapture() {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  driver.check(driver.streamGetCaptureInfo(stream, &status, &capture, &graph, nullptr, nullptr),
               "use the stream");
  if (status == CU_STREAM_CAPTURE_STATUS_INVALIDATED)
    driver.check(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "use the stream");
  if (status != CU_STREAM_CAPTURE_STATUS_ACTIVE)
    graph = nullptr;
}

void Queue::refuseCapture(std::string_view action) const {
  if (graph)
    throw Error("can't " + std::string(action) + " while the stream is being captured in a graph");
}

void Queue::synchronize() const {
  refuseCapture("wait");
  RelaxedCapture relaxed(driver);
  driver.check(driver.streamSynchronize(stream), "finish the stream's work");
}

void Queue::copy(void *to, const void *from, size_t bytes) const {
  if (bytes != 0)
    driver.check(driver.memcpyAsync(toAddress(to), toAddress(from), bytes, stream), "copy memory");
}

void Queue::fill(void *to, uint8_t byte, size_t bytes) const {
  if (bytes != 0)
    driver.check(driver.memsetD8Async(toAddress(to), byte, bytes, stream), "fill memory");
}

void Queue::record(CUevent event) const {
  driver.check(driver.eventRecord(event, stream), "record an event");
}

double Queue::microsecondsBetween(CUevent start, CUevent end) const {
  RelaxedCapture relaxed(driver);
  driver.check(driver.eventSynchronize(end), "wait for an event");
  float milliseconds = 0;
  driver.check(driver.eventElapsedTime(&milliseconds, start, end), "time two events");
  return milliseconds * 1e3;
}
