isaac_add_library(support MLIR Parallel.cpp)
