# How the parts of ISAAC are built: each is an object library, and libisaac.so holds them all.

find_program(MLIR_TABLEGEN mlir-tblgen PATHS ${ISAAC_LLVM_ROOT}/bin NO_DEFAULT_PATH REQUIRED)

add_compile_options(-Wall -Wextra -Wno-unused-parameter -Wno-missing-field-initializers
                    -ffunction-sections -fdata-sections)
add_link_options(--ld-path=${ISAAC_LLVM_ROOT}/bin/ld.lld -Wl,--gc-sections)
include_directories(${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/lib ${PROJECT_SOURCE_DIR})

# The static archives, because the packaged CMake targets would link the shared libLLVM.
file(GLOB mlir_archives ${ISAAC_LLVM_ROOT}/lib/libMLIR*.a ${ISAAC_LLVM_ROOT}/lib/libLLVM*.a)
list(FILTER mlir_archives EXCLUDE REGEX "Test|CAPI|Main|TableGen|Tblgen|Exegesis")
add_library(isaac_mlir INTERFACE)
target_include_directories(isaac_mlir SYSTEM INTERFACE ${ISAAC_LLVM_ROOT}/include
                                                       ${PROJECT_BINARY_DIR}/generated)
# Debian builds LLVM without assertions, so its headers must be compiled without them too.
target_compile_definitions(isaac_mlir INTERFACE NDEBUG)
target_link_libraries(isaac_mlir INTERFACE ${mlir_archives} libz.a libzstd.a)

# Most of the time in a file that uses MLIR goes to templates that -O2 makes no faster.
set(mlir_options -O1 -fpch-instantiate-templates "SHELL:-Xclang -fno-pch-timestamp")
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/Precompiled.cpp CONTENT "")
add_library(isaac_precompiled OBJECT ${PROJECT_BINARY_DIR}/Precompiled.cpp)
target_link_libraries(isaac_precompiled PRIVATE isaac_mlir)
target_compile_options(isaac_precompiled PRIVATE ${mlir_options})
target_precompile_headers(isaac_precompiled PRIVATE
  <mlir/Dialect/Arith/IR/Arith.h> <mlir/Dialect/Math/IR/Math.h> <mlir/Dialect/SCF/IR/SCF.h>
  <mlir/Dialect/LLVMIR/LLVMDialect.h> <mlir/Dialect/Utils/StaticValueUtils.h>
  <mlir/IR/BuiltinOps.h> <mlir/IR/DialectImplementation.h> <mlir/IR/IRMapping.h>
  <mlir/IR/Matchers.h> <mlir/IR/PatternMatch.h> <mlir/IR/TypeUtilities.h> <mlir/Pass/Pass.h>
  <mlir/Pass/PassManager.h> <mlir/Transforms/DialectConversion.h>
  <mlir/Transforms/GreedyPatternRewriteDriver.h> <llvm/ADT/MapVector.h> <llvm/ADT/TypeSwitch.h>)

# Lets ccache share objects between build folders. The precompiled header holds its folder's path,
# so ccache hashes this file in its place; CMake's second option for it would name that path too.
get_target_property(precompiled_headers isaac_precompiled PRECOMPILE_HEADERS)
file(TIMESTAMP ${MLIR_TABLEGEN} llvm_date UTC)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/CMakeFiles/isaac_precompiled.dir/cmake_pch.hxx.pch.sum
     CONTENT "${ISAAC_LLVM_ROOT} ${llvm_date} ${precompiled_headers}")
set(CMAKE_CXX_COMPILE_OPTIONS_USE_PCH -Xclang -include-pch -Xclang <PCH_FILE>)

add_custom_target(isaac_generated)

# isaac_tablegen(<file.td> <output> <mlir-tblgen argument>...)
# The output is included by its folder's path, as "dialect/Ops.h.inc" or "Transforms/Passes.h.inc".
function(isaac_tablegen input output)
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  string(REGEX REPLACE "^lib/" "" folder ${folder})
  set(path ${PROJECT_BINARY_DIR}/generated/${folder}/${output})
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/generated/${folder})
  add_custom_command(
    OUTPUT ${path} DEPFILE ${path}.d DEPENDS ${input}
    COMMAND ${MLIR_TABLEGEN} ${CMAKE_CURRENT_SOURCE_DIR}/${input} ${ARGN} --write-if-changed
            -I ${PROJECT_SOURCE_DIR} -I ${ISAAC_LLVM_ROOT}/include -o ${path} -d ${path}.d)
  string(MAKE_C_IDENTIFIER generate_${folder}_${output} target)
  add_custom_target(${target} DEPENDS ${path})
  add_dependencies(isaac_generated ${target})
endfunction()

function(isaac_use_mlir target)
  target_link_libraries(${target} PRIVATE isaac_mlir)
  target_compile_options(${target} PRIVATE ${mlir_options})
  target_precompile_headers(${target} REUSE_FROM isaac_precompiled)
  add_dependencies(${target} isaac_generated)
endfunction()

# isaac_add_library(<name> [MLIR] <source>... [LINK <library>...])
# Defines the object library isaac_<name>. MLIR marks a part that uses LLVM or MLIR.
function(isaac_add_library name)
  cmake_parse_arguments(arg MLIR "" LINK ${ARGN})
  add_library(isaac_${name} OBJECT ${arg_UNPARSED_ARGUMENTS})
  target_link_libraries(isaac_${name} PUBLIC ${arg_LINK})
  if(arg_MLIR)
    isaac_use_mlir(isaac_${name})
  endif()
  set_property(GLOBAL APPEND PROPERTY ISAAC_PARTS isaac_${name})
endfunction()

# isaac_add_subdirectories(<pattern>...)
# Adds each folder that matches a pattern and has a CMakeLists.txt.
function(isaac_add_subdirectories)
  list(TRANSFORM ARGN APPEND /CMakeLists.txt OUTPUT_VARIABLE patterns)
  foreach(pattern ${patterns})
    file(GLOB lists CONFIGURE_DEPENDS ${pattern})
    foreach(list ${lists})
      cmake_path(GET list PARENT_PATH folder)
      add_subdirectory(${folder})
    endforeach()
  endforeach()
endfunction()

# isaac_add_tool(<name> <source>...)
# Defines a command in build/bin that calls into libisaac.so, and installs it.
function(isaac_add_tool name)
  add_executable(${name}-tool ${ARGN})
  set_target_properties(${name}-tool PROPERTIES OUTPUT_NAME ${name} INSTALL_RPATH $ORIGIN/../lib
                                                BUILD_WITH_INSTALL_RPATH ON)
  target_link_libraries(${name}-tool PRIVATE isaac)
  install(TARGETS ${name}-tool)
endfunction()

# isaac_add_shared_library(<name> <part>...)
# Defines and installs Isaac::<name>, a shared library of these parts behind the public headers.
function(isaac_add_shared_library name)
  set(exports ${PROJECT_SOURCE_DIR}/cmake/Exports.map)
  add_library(${name} SHARED)
  add_library(Isaac::${name} ALIAS ${name})
  target_link_libraries(${name} PRIVATE ${ARGN})
  target_link_options(${name} PRIVATE -Wl,--version-script=${exports} -Wl,--no-undefined
                                      -Wl,--as-needed)
  set_target_properties(${name} PROPERTIES LINK_DEPENDS ${exports}
                        SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
  target_compile_features(${name} INTERFACE cxx_std_20)
  # That doesn't reach .cu files, and CMake 3.25.1 doesn't know nvcc's flag for C++20.
  set(is_nvcc "$<COMPILE_LANG_AND_ID:CUDA,NVIDIA>,$<VERSION_GREATER_EQUAL:$<CUDA_COMPILER_VERSION>,12>")
  set(has_no_standard "$<NOT:$<BOOL:$<TARGET_PROPERTY:CUDA_STANDARD>>>")
  target_compile_options(${name} INTERFACE "$<$<AND:${is_nvcc},${has_no_standard}>:-std=c++20>")
  target_include_directories(${name} INTERFACE $<INSTALL_INTERFACE:include>)
  # A wheel can't hold a link, and would get a second copy.
  if(SKBUILD)
    set(link NAMELINK_SKIP)
  endif()
  install(TARGETS ${name} EXPORT Isaac LIBRARY DESTINATION lib ${link})
endfunction()
