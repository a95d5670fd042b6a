#include "Compiler/LargeStack.h"

#include <pthread.h>

/// Only the pages that are touched take memory.
constexpr size_t stackBytes = size_t{32} << 20;

// `llvm::thread` would end the process where no thread can start.
void isaac::runOnLargeStack(std::function<void()> work) {
  auto start = [](void *function) -> void * {
    (*static_cast<std::function<void()> *>(function))();
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stackBytes);
  pthread_t thread = {};
  bool hasStarted = pthread_create(&thread, &attributes, start, &work) == 0;
  pthread_attr_destroy(&attributes);
  if (hasStarted)
    pthread_join(thread, nullptr);
  else
    work();
}
