#ifndef ISAAC_TRANSFORMS_INDEXED_PASSES_TD
#define ISAAC_TRANSFORMS_INDEXED_PASSES_TD

include "mlir/Pass/PassBase.td"

def Index : Pass<"isaac-index", "::mlir::ModuleOp"> {
  let summary = "Gives scans, keyed reductions, scatters, ranks and grouped products their algorithms";
  let description = [{
    It follows `isaac-normalize`. A reduction whose filter bounds its index by another that its terms
    lack becomes an `isaac.scan`. Where a filter or a scatter picks results by a key, or a key picks a
    product's weights, the points are sorted by their keys, and each key then has a range of them.
    Integers with few keys are counted in shared memory instead. A few ranks of a long row are found
    among the groups of terms that have the largest maxima.
  }];
  let dependentDialects = ["::mlir::isaac::IsaacDialect"];
  let options = [
    Option<"waste", "waste", "int64_t", "4",
           "Leave a filter to the reduction's own loop, if that wastes at most this factor">,
    Option<"rows", "rows", "int64_t", "0",
           "The rows in a tile of a grouped product; 0 chooses by how many a key has">,
    Option<"gather", "gather", "bool", "false",
           "Have a grouped product gather its rows as it loads them, and not from a sorted copy">,
    Option<"group", "group", "int64_t", "0",
           "The terms in a group whose maximum is ranked; 0 chooses by the length of the row">
  ];
}

def Expand : Pass<"isaac-expand", "::mlir::ModuleOp"> {
  let summary = "Builds each thread's code for the launches that scan, rank, count or reduce ranges";
  let description = [{
    Such a launch has no tiles and no options. Its scalar code is inlined where the algorithm reads a
    term or writes a result. It may become several grids, with workspace of their own.
  }];
  let dependentDialects = ["::mlir::isaac::IsaacDialect"];
}

#endif // ISAAC_TRANSFORMS_INDEXED_PASSES_TD
