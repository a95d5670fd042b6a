// What is left of a kernel that has been cut into regions.

#ifndef ISAAC_CALLOPS_TD
#define ISAAC_CALLOPS_TD

include "dialect/Bases.td"

def Isaac_CallOp : Isaac_Op<"call", [HasParent<"KernelOp">]> {
  let summary = "Runs a region: the kernel in the module of that name";
  let description = [{
    There is an argument for each of its parameters: a scalar, or memory from some offset in bytes
    on. It shares the caller's symbols.

    ```mlir
    isaac.call @region_5e1f(%x, %w, %h) offsets [0, 4096, 0] : !isaac.memory, !isaac.memory, !isaac.memory
    ```
  }];
  let arguments = (ins FlatSymbolRefAttr:$callee, Variadic<AnyType>:$arguments,
                       DenseI64ArrayAttr:$offsets);
  let assemblyFormat = [{
    $callee `(` $arguments `)` `offsets` $offsets attr-dict `:` type($arguments)
  }];
  let hasVerifier = 1;
}

#endif // ISAAC_CALLOPS_TD
