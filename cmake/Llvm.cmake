# Finds LLVM. It runs before project(), which would otherwise fail on the missing compiler with no
# word on where to get it.

set(ISAAC_LLVM_ROOT /usr/lib/llvm-22 CACHE PATH "Where LLVM and MLIR 22 are installed")

set(missing)
foreach(file bin/ld.lld bin/mlir-tblgen lib/libLLVMCore.a lib/libMLIRIR.a)
  if(NOT EXISTS ${ISAAC_LLVM_ROOT}/${file})
    list(APPEND missing ${ISAAC_LLVM_ROOT}/${file})
  endif()
endforeach()
# pip and the preset name the compiler.
if(CMAKE_CXX_COMPILER STREQUAL clang++-22)
  find_program(named_compiler ${CMAKE_CXX_COMPILER} NO_CACHE)
  if(NOT named_compiler)
    list(APPEND missing "clang++-22 on the PATH")
  endif()
endif()
if(missing)
  list(JOIN missing ", " missing)
  message(FATAL_ERROR
    "Building ISAAC needs LLVM, MLIR, Clang and lld 22, and can't find ${missing}. "
    "On Debian or Ubuntu, add the repository at https://apt.llvm.org and run\n"
    "  apt install clang-22 lld-22 llvm-22-dev libmlir-22-dev mlir-22-tools "
    "libsqlite3-dev libzstd-dev zlib1g-dev\n"
    "If they are somewhere else, pass -DISAAC_LLVM_ROOT=FOLDER to CMake, or "
    "-Ccmake.define.ISAAC_LLVM_ROOT=FOLDER to pip.")
endif()
