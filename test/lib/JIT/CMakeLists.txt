add_library(two_steps OBJECT TwoSteps.cpp)
set(two_steps two_steps isaac_launch isaac_serialize)

isaac_add_test(kernel KernelTest.cpp LINK isaac ${two_steps})
if(TARGET isaac_dlpack)
  target_sources(kernel-test PRIVATE DLPackTest.cpp)
  target_link_libraries(kernel-test PRIVATE isaac_dlpack)
endif()

isaac_add_test(gpu DriverTest.cpp GpuKernelTest.cpp GpuRuntimeTest.cpp
               LINK isaac isaac_loader ${two_steps})
isaac_add_test(leak LeakTest.cpp LINK isaac isaac_loader ${two_steps})
isaac_add_test(overhead OverheadTest.cpp LINK isaac isaac_loader ${two_steps})
