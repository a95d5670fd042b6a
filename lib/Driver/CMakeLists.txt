isaac_add_library(loader Loader.cpp LINK isaac_cuda ${CMAKE_DL_LIBS})

isaac_add_library(driver
  Arenas.cpp
  Buffer.cpp
  Context.cpp
  Device.cpp
  Driver.cpp
  Graph.cpp
  HostDriver.cpp
  Queue.cpp
  TensorMap.cpp
  LINK isaac_cuda)
