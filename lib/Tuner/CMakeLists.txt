# Linked statically, so that the library needs nothing at run time but the NVIDIA driver.
find_library(ISAAC_SQLITE libsqlite3.a REQUIRED)

isaac_add_library(climber Climber.cpp)

isaac_add_library(tuner
  Bench.cpp
  Build.cpp
  Builder.cpp
  Cache.cpp
  CacheFile.cpp
  Database.cpp
  Migration.cpp
  Reference.cpp
  RegionCalls.cpp
  Store.cpp
  Sweep.cpp
  TrialLog.cpp
  Tune.cpp
  LINK isaac_cuda ${ISAAC_SQLITE})
target_link_libraries(isaac_tuner PRIVATE isaac_mlir)
