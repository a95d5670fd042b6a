# Calls, and kernels from ahead-of-time files. Nothing here uses LLVM.
isaac_add_library(kernel Archive.cpp Kernel.cpp KernelImpl.cpp Placement.cpp TuningScope.cpp
                  LINK isaac_cuda)

isaac_add_library(jit Explain.cpp Gradients.cpp JitKernel.cpp RuntimeExtents.cpp LINK isaac_cuda)
target_link_libraries(isaac_jit PRIVATE isaac_mlir)

isaac_add_shared_library(isaac-runtime
  isaac_driver isaac_kernel isaac_launch isaac_launcher isaac_loader isaac_serialize
  isaac_simulator)
