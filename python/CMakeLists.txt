# The Python package. It is staged in build/python, and installed only into a wheel.

find_package(Python 3.10 COMPONENTS Interpreter Development.Module
             OPTIONAL_COMPONENTS Development.SABIModule)
if(Python_FOUND)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                  OUTPUT_VARIABLE nanobind_folder OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
if(NOT nanobind_folder OR NOT TARGET isaac_dlpack)
  message(STATUS "Skipping the Python package: it needs Python 3.10, nanobind and DLPack")
  return()
endif()

# CMake before 3.26 doesn't know the stable ABI, which on Linux needs only the same headers.
if(NOT TARGET Python::SABIModule)
  add_library(Python::SABIModule INTERFACE IMPORTED)
  target_link_libraries(Python::SABIModule INTERFACE Python::Module)
  set(Python_SOSABI abi3)
endif()
find_package(nanobind CONFIG REQUIRED PATHS ${nanobind_folder} NO_DEFAULT_PATH)

set(package ${PROJECT_BINARY_DIR}/python/isaac)
nanobind_add_module(_native STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN isaac
                    native/Arrays.cpp native/Call.cpp native/Module.cpp native/Torch.cpp)
target_link_libraries(_native PRIVATE isaac isaac_dlpack)
set_source_files_properties(native/Module.cpp PROPERTIES
                            COMPILE_DEFINITIONS ISAAC_VERSION="${PROJECT_VERSION}")
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package}
                                         INSTALL_RPATH $ORIGIN/lib)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/isaac
     isaac/*.py isaac/*.pyi isaac/py.typed)
# Links to files that have since moved would still be imported.
file(GLOB_RECURSE staged ${package}/*.py)
foreach(link ${staged})
  if(NOT EXISTS ${link})
    file(REMOVE ${link})
  endif()
endforeach()
foreach(source ${sources})
  cmake_path(GET source PARENT_PATH folder)
  file(MAKE_DIRECTORY ${package}/${folder})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/isaac/${source} ${package}/${source} SYMBOLIC)
endforeach()

# PyTorch finds its backends in the metadata of installed packages, which a wheel gets from pip.
set(metadata ${PROJECT_BINARY_DIR}/python/isaac.dist-info)
file(STRINGS ${PROJECT_SOURCE_DIR}/pyproject.toml backend REGEX "^isaac = \"isaac\\.torch\\.")
string(REPLACE "\"" "" backend "${backend}")
file(WRITE ${metadata}/entry_points.txt "[torch_dynamo_backends]\n${backend}\n")
file(WRITE ${metadata}/METADATA "Metadata-Version: 2.1\nName: isaac\nVersion: ${PROJECT_VERSION}\n")

if(SKBUILD)
  install(TARGETS _native LIBRARY DESTINATION .)
endif()
