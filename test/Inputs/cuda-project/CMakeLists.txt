cmake_minimum_required(VERSION 3.25)
project(CudaProject LANGUAGES CXX CUDA)

find_package(Isaac REQUIRED)
add_library(user OBJECT user.cu)
target_link_libraries(user PRIVATE Isaac::isaac)
target_compile_options(user PRIVATE -Werror=all-warnings)
