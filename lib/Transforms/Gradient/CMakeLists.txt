isaac_tablegen(Passes.td Passes.h.inc -gen-pass-decls -name Gradient)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
isaac_add_library(gradient MLIR ${sources})
