# Each file of kernels becomes a pair of its name and its text.
file(GLOB files CONFIGURE_DEPENDS kernels/*.isaac)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
set(entries)
foreach(file ${files})
  cmake_path(GET file FILENAME name)
  file(READ ${file} text)
  string(APPEND entries "{\"${name}\", R\"isaac(${text})isaac\"},\n")
endforeach()
file(CONFIGURE OUTPUT StockKernels.inc CONTENT "@entries@" @ONLY)

isaac_add_library(library Library.cpp SignatureText.cpp)
# Apart from the rest, since the frontend needs it for calls of stock kernels.
isaac_add_library(stock StockFiles.cpp)
target_include_directories(isaac_stock PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
