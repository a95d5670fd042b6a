isaac_add_library(to_nvvm MLIR
  Barriers.cpp
  BitFields.cpp
  ConvertToNVVM.cpp
  Emitter.cpp
  Lanes.cpp
  Matrices.cpp
  Memory.cpp
  Pairs.cpp
  Parameters.cpp
  PtxBuilder.cpp)
