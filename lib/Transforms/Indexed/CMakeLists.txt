isaac_tablegen(Passes.td Passes.h.inc -gen-pass-decls -name Indexed)

file(GLOB sources CONFIGURE_DEPENDS *.cpp Grids/*.cpp)
isaac_add_library(indexed MLIR ${sources})
