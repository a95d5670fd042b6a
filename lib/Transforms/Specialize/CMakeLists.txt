isaac_tablegen(Passes.td Passes.h.inc -gen-pass-decls -name Specialize)

isaac_add_library(specialize MLIR
  Binding.cpp
  Bits.cpp
  Bounds.cpp
  Complex.cpp
  Conversions.cpp
  Expressions.cpp
  Faults.cpp
  Formula.cpp
  KernelBuilder.cpp
  NarrowSums.cpp
  Prover.cpp
  Reals.cpp
  Reductions.cpp
  Specialize.cpp
  Statements.cpp)
