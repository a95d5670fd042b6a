#include "isaac/Buffer.h"

#include "Driver/Queue.h"

#include <bit>
#include <cstring>

using namespace isaac;
using namespace isaac::driver;

constexpr std::align_val_t hostAlignment{256};

std::shared_ptr<void> isaac::allocate(size_t bytes, Location location) {
  if (location.kind == MemoryKind::Unknown)
    throw ArgumentError("a buffer needs a kind of memory");
  if (location.kind != MemoryKind::Host)
    return Queue(Driver::cuda(), location.gpu, CU_STREAM_PER_THREAD)
        .context()
        .allocate(bytes, location.kind);
  void *memory = bytes <= PTRDIFF_MAX ? operator new(bytes, hostAlignment, std::nothrow) : nullptr;
  if (!memory)
    throw Error("can't allocate " + std::to_string(bytes) + " bytes on the host");
  return {memory, [](void *dropped) { operator delete(dropped, hostAlignment); }};
}

void isaac::releaseWorkspace() {
  for (Context *context : Context::known())
    context->arenas.releaseIdle();
}

static Location resolve(const void *pointer, Location location) {
  if (location.kind != MemoryKind::Unknown)
    return location;
  // Any buffer but a host one has started CUDA, and a copy between host buffers shouldn't.
  return Driver::locateAny(pointer, /*mayStart=*/false);
}

/// The GPU on which the stream must be. Any stream reaches managed memory, but the default one is
/// taken to be that of the memory's own GPU.
static int gpuOf(Location location, StreamHandle stream) {
  bool isBound =
      location.kind == MemoryKind::Device || (location.kind == MemoryKind::Managed && !stream);
  return isBound ? location.gpu : Queue::anyGpu;
}

void isaac::copyBytes(void *to, Location toLocation, const void *from, Location fromLocation,
                      size_t bytes, StreamHandle stream) {
  if (bytes == 0)
    return;
  toLocation = resolve(to, toLocation);
  fromLocation = resolve(from, fromLocation);
  if (toLocation.kind == MemoryKind::Host && fromLocation.kind == MemoryKind::Host) {
    std::memmove(to, from, bytes);
    return;
  }
  int toGpu = gpuOf(toLocation, stream), fromGpu = gpuOf(fromLocation, stream);
  int gpu = toGpu == Queue::anyGpu ? fromGpu : toGpu;
  // A stream of any GPU can copy between two others.
  Queue queue(Driver::cuda(), stream ? Queue::anyGpu : gpu, stream);
  bool staysOnGpu = toLocation.kind == MemoryKind::Device && toLocation == fromLocation;
  bool waits = toLocation.kind == MemoryKind::Host || fromLocation.kind == MemoryKind::Host ||
               (!stream && !staysOnGpu);
  if (waits)
    queue.refuseCapture("copy ordinary host memory");
  // Each GPU has a default stream of its own.
  if (!stream && fromGpu != gpu && fromGpu != Queue::anyGpu)
    Queue(queue.driver, fromGpu, nullptr).synchronize();
  queue.copy(to, from, bytes);
  if (waits)
    queue.synchronize();
}

void isaac::fillBytes(void *to, Location location, size_t count, const void *element,
                      size_t elementBytes, StreamHandle stream) {
  std::array<uint32_t, 4> words = {};
  if (!std::has_single_bit(elementBytes) || elementBytes > sizeof(words))
    throw ArgumentError("can't fill with elements of " + std::to_string(elementBytes) + " bytes");
  if (count == 0)
    return;
  std::memcpy(words.data(), element, elementBytes);
  location = resolve(to, location);
  if (location.kind == MemoryKind::Host) {
    for (size_t i = 0; i < count; ++i)
      std::memcpy(static_cast<char *>(to) + (i * elementBytes), words.data(), elementBytes);
    return;
  }

  Queue queue(Driver::cuda(), gpuOf(location, stream), stream);
  const Driver &driver = queue.driver;
  if (elementBytes == 1)
    queue.fill(to, words[0], count);
  if (elementBytes == 2)
    driver.check(driver.memsetD16Async(toAddress(to), words[0], count, stream), "fill memory");
  if (elementBytes == 4)
    driver.check(driver.memsetD2D32Async(toAddress(to), count * 4, words[0], count, 1, stream),
                 "fill memory");
  // The driver fills 32 bits at most, so each word of a wider element is a column of its own.
  for (size_t word = 0; elementBytes > 4 && word < elementBytes / 4; ++word)
    driver.check(driver.memsetD2D32Async(toAddress(to) + (4 * word), elementBytes, words[word], 1,
                                         count, stream),
                 "fill memory");
}
