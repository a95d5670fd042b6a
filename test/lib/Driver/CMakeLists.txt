add_library(mock-cuda SHARED MockCuda.cpp)
target_link_libraries(mock-cuda PRIVATE isaac_driver isaac_loader isaac_simulator)
set_target_properties(mock-cuda PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 CXX_VISIBILITY_PRESET default
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test/mock)

isaac_add_test(driver ArenasTest.cpp TensorMapTest.cpp LINK isaac_driver isaac_loader)
