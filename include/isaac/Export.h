#ifndef ISAAC_EXPORT_H
#define ISAAC_EXPORT_H

#if __cplusplus < 202002L
#error "ISAAC needs C++20: pass -std=c++20. For a .cu file, that takes CUDA 12 and CMake 3.25.2."
#endif

/// Marks what the shared library exports. Everything else in it is hidden.
#define ISAAC_API __attribute__((visibility("default")))

#endif // ISAAC_EXPORT_H
