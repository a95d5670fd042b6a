# This folder also builds on its own, against an installed ISAAC:
#   cmake -S examples -B out -DCMAKE_PREFIX_PATH=PREFIX && cmake --build out
cmake_minimum_required(VERSION 3.25)
project(IsaacExamples LANGUAGES CXX)

if(PROJECT_IS_TOP_LEVEL)
  find_package(Isaac REQUIRED)
endif()
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_executable(linear_gelu linear_gelu.cpp)
target_link_libraries(linear_gelu PRIVATE Isaac::isaac)

add_executable(conjugate_gradients conjugate_gradients.cpp)
target_link_libraries(conjugate_gradients PRIVATE Isaac::isaac)

add_executable(ahead_of_time ahead_of_time.cpp)
target_link_libraries(ahead_of_time PRIVATE Isaac::isaac-runtime)

add_executable(run_model run_model.cpp)
target_link_libraries(run_model PRIVATE Isaac::isaac-runtime)

# ISAAC needs no CUDA toolkit, but this program calls CUDA itself.
find_package(CUDAToolkit QUIET)
if(TARGET CUDA::cudart_static)
  add_executable(stream_and_graph stream_and_graph.cpp)
  target_link_libraries(stream_and_graph PRIVATE Isaac::isaac CUDA::cudart_static)
endif()
