cmake_minimum_required(VERSION 3.25)
include(cmake/Llvm.cmake)
project(Isaac VERSION 0.2.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

# Unoptimised, the host's side of a call is twenty times slower.
if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
endif()

option(ISAAC_BUILD_TESTS "Build the tests and the examples" ON)

include(cmake/Dependencies.cmake)
include(cmake/Libraries.cmake)

add_subdirectory(dialect)
add_subdirectory(lib)
isaac_add_subdirectories(tools/* python)
include(cmake/Install.cmake)
include(cmake/Reference.cmake)

if(ISAAC_BUILD_TESTS)
  enable_testing()
  isaac_add_subdirectories(test examples)
endif()
