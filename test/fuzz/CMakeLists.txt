# isaac_add_fuzzer(<name> [MLIR] <source>... LINK <library>...)
# Under the preset `fuzz` this is the libFuzzer program build/fuzz/bin/<name>-fuzzer. Other builds
# only compile it, so that it stays in step with the code.
function(isaac_add_fuzzer name)
  cmake_parse_arguments(arg MLIR "" LINK ${ARGN})
  if(CMAKE_CXX_FLAGS MATCHES "fuzzer-no-link")
    add_executable(${name}-fuzzer ${arg_UNPARSED_ARGUMENTS})
    target_link_options(${name}-fuzzer PRIVATE -fsanitize=fuzzer)
  else()
    add_library(${name}-fuzzer OBJECT ${arg_UNPARSED_ARGUMENTS})
  endif()
  target_link_libraries(${name}-fuzzer PRIVATE ${arg_LINK})
  if(arg_MLIR)
    isaac_use_mlir(${name}-fuzzer)
    # The precompiled header is built for a library.
    target_compile_options(${name}-fuzzer PRIVATE -fPIC)
    set_target_properties(${name}-fuzzer PROPERTIES POSITION_INDEPENDENT_CODE OFF)
  endif()
endfunction()

set(transforms ${PROJECT_SOURCE_DIR}/lib/Transforms)
isaac_add_fuzzer(source MLIR SourceFuzzer.cpp ${transforms}/Analysis/Dependences.cpp
                 ${transforms}/Builders/Cleanup.cpp ${transforms}/Builders/SharingBuilder.cpp
                 LINK isaac_dialect isaac_frontend isaac_launch isaac_specialize isaac_stock)
set(commands ${PROJECT_SOURCE_DIR}/lib/Commands)
isaac_add_fuzzer(npy MLIR NpyFuzzer.cpp ${commands}/Npy.cpp ${commands}/Files.cpp
                 LINK isaac_driver isaac_launch isaac_launcher isaac_serialize)
isaac_add_fuzzer(archive ArchiveFuzzer.cpp
                 LINK isaac_driver isaac_kernel isaac_launch isaac_launcher isaac_loader
                      isaac_serialize isaac_simulator)
