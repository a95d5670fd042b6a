#ifndef ISAAC_TRANSFORMS_SPECIALIZE_PASSES_TD
#define ISAAC_TRANSFORMS_SPECIALIZE_PASSES_TD

include "mlir/Pass/PassBase.td"

def Specialize : Pass<"isaac-specialize", "::mlir::ModuleOp"> {
  let summary = "Binds a generic kernel to a problem, and proves its reads in bounds";
  let description = [{
    Replaces the module's generic kernels by one `isaac.kernel`, with the problem's element types,
    extents, strides and alignment. Each statement becomes an `isaac.map` of straight-line code:

    - Narrow numbers are widened where they are read and narrowed where they are stored or cast.
      A complex number becomes two reals.
    - `where`, `pad` and filters become `arith.select`. A read that is in bounds only thanks to one
      of them is masked by comparisons of its own subscripts.
    - Any other read must be proved in bounds: by intervals, else by Presburger arithmetic. Where
      that depends on a run-time extent, an `isaac.require` checks it before each launch.
    - Integer sums have 64 bits, or 32 where no result can tell.
    - Each `checked` is clamped, and adds a statement that traps if any value that counts is outside.

    The kernel's own requirements are checked here if their symbols are fixed. The others are taken
    as true, since they belong to the signature that every call is checked against.

    ```sh
    isaac-opt --isaac-specialize='kernel=gemm problem="T=bf16 M=8..4096/8 N=128 K=64"'
    ```
  }];
  let dependentDialects = ["::mlir::isaac::IsaacDialect"];
  let options = [
    Option<"kernel", "kernel", "std::string", "", "The kernel's name, if there are several">,
    Option<"problem", "problem", "std::string", "", "Types, extents, strides and alignment">
  ];
}

#endif // ISAAC_TRANSFORMS_SPECIALIZE_PASSES_TD
