isaac_add_library(commands MLIR Bench.cpp Bindings.cpp CallData.cpp CommandLine.cpp Files.cpp Manage.cpp
                  Npy.cpp ProblemFile.cpp Request.cpp Roofline.cpp Run.cpp Tune.cpp)
set_source_files_properties(CommandLine.cpp PROPERTIES
                            COMPILE_DEFINITIONS ISAAC_VERSION="${PROJECT_VERSION}")
