# Linked statically, so that the library needs nothing at run time but the NVIDIA driver.
find_library(ISAAC_SQLITE libsqlite3.a REQUIRED)

isaac_add_library(search Search.cpp)

isaac_add_library(tuner
  Bench.cpp
  Build.cpp
  Cache.cpp
  Database.cpp
  Reference.cpp
  Store.cpp
  Sweep.cpp
  TrialLog.cpp
  LINK isaac_cuda ${ISAAC_SQLITE})
target_link_libraries(isaac_tuner PRIVATE isaac_mlir)
