isaac_add_library(to_loops MLIR
  ConvertToLoops.cpp
  Filters.cpp
  FunctionEmitter.cpp
  LoopsToLlvm.cpp
  Reuse.cpp
  Scopes.cpp)
