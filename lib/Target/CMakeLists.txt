isaac_add_library(gpus Gpu.cpp)

isaac_add_library(target MLIR
  Assembler.cpp
  Backends.cpp
  HostCode.cpp
  Libdevice.cpp
  ModuleGpu.cpp
  Optimize.cpp
  Ptx.cpp
  LINK ${CMAKE_DL_LIBS})
set_source_files_properties(Libdevice.cpp PROPERTIES
  COMPILE_DEFINITIONS ISAAC_LIBDEVICE="${ISAAC_LIBDEVICE}" OBJECT_DEPENDS ${ISAAC_LIBDEVICE})
