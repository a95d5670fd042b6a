isaac_tablegen(Passes.td Passes.h.inc -gen-pass-decls -name Transforms)

file(GLOB sources CONFIGURE_DEPENDS
  *.cpp Analysis/*.cpp Builders/*.cpp Launch/*.cpp Program/*.cpp Thread/*.cpp)
isaac_add_library(transforms MLIR ${sources})

# libstdc++ 12 warns of its own use of get_temporary_buffer in stable_sort.
target_compile_options(isaac_transforms PRIVATE -Wno-deprecated-declarations)

add_subdirectory(Regions)
add_subdirectory(Gradient)
add_subdirectory(Indexed)
add_subdirectory(Specialize)
