#ifndef ISAAC_TRANSFORMS_REGIONS_PASSES_TD
#define ISAAC_TRANSFORMS_REGIONS_PASSES_TD

include "mlir/Pass/PassBase.td"

def PartitionPass : Pass<"isaac-partition", "::mlir::ModuleOp"> {
  let summary = "Cuts a large program into regions, each a kernel in a module of its own";
  let description = [{
    A region is a reduction, or a few that belong together, with the elementwise statements around
    it. What passes between regions is stored, in the layout of the product that it comes from.
    Regions that differ only in the memory that they are given become one, which the kernel calls
    several times. A small program is left as it is.
  }];
  let dependentDialects = ["::mlir::isaac::IsaacDialect"];
  let options = [
    Option<"always", "always", "bool", "false", "Cut a small program too">
  ];
}

def RegionPass : Pass<"isaac-region", "::mlir::ModuleOp"> {
  let summary = "Runs a schedule on one of the regions that isaac-partition made";
  let options = [
    Option<"number", "number", "int", "-1", "The region, counted from 0; by default all">,
    Option<"passes", "passes", "std::string", "\"\"", "The pipeline, in braces">
  ];
}

def CombinePass : Pass<"isaac-combine", "::mlir::ModuleOp"> {
  let summary = "Restates neighbouring reductions so that isaac-fuse gives them one launch";
  let description = [{
    Up to three independent products of one shape that share an operand get one loop, as those of
    queries, keys and values do. Two that are only added get one sum.

    An ordinary reduction gets its own copy of a short one with a single result that it reads, so
    that each block of a matrix-vector product finds the vector's norm.
  }];
  let dependentDialects = ["::mlir::isaac::IsaacDialect"];
}

#endif // ISAAC_TRANSFORMS_REGIONS_PASSES_TD
