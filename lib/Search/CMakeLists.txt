isaac_add_library(search_space MLIR
  ChainCost.cpp
  ChainTilings.cpp
  Choice.cpp
  Cost.cpp
  Footprints.cpp
  Options.cpp
  ProductCopyCost.cpp
  ProductCost.cpp
  ProductEpilogueCost.cpp
  ProductTilings.cpp
  SearchSpace.cpp
  StreamCost.cpp
  StreamTilings.cpp
  Trial.cpp
  Variants.cpp
  Workload.cpp)
# libstdc++ 12 warns of its own use of get_temporary_buffer in stable_sort.
target_compile_options(isaac_search_space PRIVATE -Wno-deprecated-declarations)
