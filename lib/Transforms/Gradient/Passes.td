#ifndef ISAAC_TRANSFORMS_GRADIENT_PASSES_TD
#define ISAAC_TRANSFORMS_GRADIENT_PASSES_TD

include "mlir/Pass/PassBase.td"

def Gradient : Pass<"isaac-gradient", "::mlir::ModuleOp"> {
  let summary = "Replaces each generic kernel by its gradient";
  let description = [{
    Differentiates in reverse mode. `NAME_grad` has the parameters of `NAME` and then `grad_y` for
    each result `y`, and returns `grad_x` for each input `x`.

    With a `problem`, there are two kernels. `NAME_forward` also returns what is cheaper to keep
    than to compute again at those sizes, and `NAME_backward` takes that.

    ```sh
    isaac-opt --isaac-gradient='inputs=x,w' | isaac-translate --export-isaac
    ```
  }];
  let dependentDialects = ["::mlir::isaac::IsaacDialect"];
  let options = [
    ListOption<"inputs", "inputs", "std::string", "The parameters that get gradients">,
    ListOption<"results", "results", "std::string", "The outputs and inouts that bring gradients">,
    Option<"problem", "problem", "std::string", "", "Types and extents, to split the work for">
  ];
}

#endif // ISAAC_TRANSFORMS_GRADIENT_PASSES_TD
