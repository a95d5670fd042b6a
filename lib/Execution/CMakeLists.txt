# The data model, which the compiler shares.
isaac_add_library(launch Expr.cpp Problem.cpp Scalar.cpp)

isaac_add_library(serialize Consistency.cpp Files.cpp Serialize.cpp)

isaac_add_library(launcher
  Aliasing.cpp
  Binder.cpp
  DLPack.cpp
  Executable.cpp
  Layout.cpp
  Matching.cpp
  Mirror.cpp
  LINK isaac_cuda)
