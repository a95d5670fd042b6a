isaac_tablegen(Passes.td Passes.h.inc -gen-pass-decls -name Regions)

isaac_add_library(regions MLIR
  Clusters.cpp
  Combine.cpp
  Flow.cpp
  Operands.cpp
  Outline.cpp
  Passes.cpp
  Pieces.cpp
  Stores.cpp
  Strides.cpp
  Views.cpp)
# libstdc++ 12 warns of its own use of get_temporary_buffer in stable_sort.
target_compile_options(isaac_regions PRIVATE -Wno-deprecated-declarations)
