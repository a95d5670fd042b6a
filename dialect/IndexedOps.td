// Scatters, ranks and checked subscripts: what isaac-specialize gives besides maps and reductions.

#ifndef ISAAC_INDEXEDOPS_TD
#define ISAAC_INDEXEDOPS_TD

include "dialect/Bases.td"

def Isaac_ScatterOp : Isaac_ScopeOp<"scatter", [Pure, AttrSizedOperandSegments]> {
  let summary = "What the points of its region bring to one element of a map";
  let description = [{
    The `place` is the indices of the map that holds it, and the region doesn't depend on them. For
    each point the region yields some values, a subscript for each of those indices, and a mask. Where
    the mask holds, the subscripts are within the map's extents. The results are the values of the
    last point that names the place or, with `add`, the sums over all that do; and then whether any
    does. If none does they are zeros. No two points of a `distinct` scatter name one place.

    So a scatter is a value like any other until fusion, which turns it into writes. If the map then
    keeps its buffer's elements where no point names them, only the points cost anything.

    ```mlir
    %new = isaac.map (%v < %size) -> !isaac.array<1, f32> {
      %value, %named = isaac.scatter [%v] (%i < %n) -> (f32, i1) {
        ...
        isaac.yield %x, %key, %inside : f32, i64, i1
      }
      %old = isaac.read %table[%v] : !isaac.array<1, f32>
      %element = arith.select %named, %value, %old : f32
      isaac.yield %element : f32
    }
    ```
  }];
  let arguments = (ins Variadic<I64>:$extents, Variadic<I64>:$place, UnitAttr:$add,
                       UnitAttr:$distinct);
  let results = (outs Variadic<Isaac_Number>:$results);
  let builders = [OpBuilder<(ins "ValueRange":$extents, "ValueRange":$place,
                                 "TypeRange":$valueTypes, "bool":$add)>];
  let assemblyFormat = [{
    (`add` $add^)? (`distinct` $distinct^)? ` ` `[` $place `]` ` `
    custom<Scope>($extents, type($results), $region) attr-dict
  }];
  let extraClassDeclaration = [{
    ResultRange getValues() { return getResults().drop_back(); }
    Value getNamed() { return getResults().back(); }
    OperandRange getPointValues() { return getYielded().take_front(getNumResults() - 1); }
    OperandRange getSubscripts() { return getYielded().drop_front(getNumResults() - 1).drop_back(); }
    Value getMask() { return getYielded().back(); }
    OperandRange getYielded() { return getBlock().getTerminator()->getOperands(); }
  }];
  let hasRegionVerifier = 1;
}

def Isaac_RankOp : Isaac_ScopeOp<"rank", [Pure]> {
  let summary = "The term of some `rank`, counting from 0 for the largest, and its index";
  let description = [{
    The region has one index, and yields a float or a signed integer, and whether it counts. NaN ranks
    first, zeros of either sign are equal, and ties go by index. A rank that has no term, whatever its
    sign, gives the identity of `max` and the index -1.

    ```mlir
    %value, %index = isaac.rank %r (%j < %n) -> (f32, i64) {
      %x = isaac.read %scores[%i, %j] : !isaac.array<2, f32>
      isaac.yield %x, %true : f32, i1
    }
    ```
  }];
  let arguments = (ins Variadic<I64>:$extents, I64:$rank);
  let results = (outs Variadic<Isaac_Number>:$results);
  let builders = [OpBuilder<(ins "Value":$extent, "Value":$rank, "Type":$termType)>];
  let assemblyFormat = "$rank ` ` custom<Scope>($extents, type($results), $region) attr-dict";
  let extraClassDeclaration = [{
    Value getValue() { return getResult(0); }
    Value getIndex() { return getResult(1); }
    Value getTerm() { return getBlock().getTerminator()->getOperand(0); }
    Value getFilter() { return getBlock().getTerminator()->getOperand(1); }
  }];
  let hasRegionVerifier = 1;
}

def Isaac_TrapOp : Isaac_Op<"trap", [Pure, Elementwise, SameOperandsAndResultType]> {
  let summary = "Fails the call where its operand is true, and else gives false";
  let description = [{
    It may be run speculatively, so its operand must never be true without a fault. That holds of
    an `any` of the faults, and of each of its partial results.
  }];
  let arguments = (ins ScalarOrTile<I1>:$failed);
  let results = (outs ScalarOrTile<I1>:$result);
  let assemblyFormat = "$failed attr-dict `:` type($result)";
}

#endif // ISAAC_INDEXEDOPS_TD
