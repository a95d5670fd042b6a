isaac_add_library(to_nvvm MLIR
  Barriers.cpp
  ConvertToNVVM.cpp
  Emitter.cpp
  Matrices.cpp
  Memory.cpp
  Parameters.cpp)
