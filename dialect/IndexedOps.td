// Scatters, ranks and checked subscripts, and the scans and ranges that isaac-index finds.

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
    does. If none does they are zeros. No two points of a `distinct` scatter name one place, and
    nothing needs the elements that no point of a `sparse` one names. Points whose first index
    is not below the `limit`, which is about `usual`, may be left out.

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
  let arguments = (ins Variadic<I64>:$extents, Variadic<I64>:$place, Optional<I64>:$limit,
                       UnitAttr:$add,
                       UnitAttr:$distinct, UnitAttr:$sparse,
                       DefaultValuedAttr<I64Attr, "0">:$usual);
  let results = (outs Variadic<Isaac_Number>:$results);
  let builders = [OpBuilder<(ins "ValueRange":$extents, "ValueRange":$place,
                                 "TypeRange":$valueTypes, "bool":$add)>];
  let assemblyFormat = [{
    (`add` $add^)? (`distinct` $distinct^)? (`sparse` $sparse^)? ` ` `[` $place `]`
    (`limit` $limit^)? ` ` custom<Scope>($extents, type($results), $region) attr-dict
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
    sign, gives the identity of `max` and the index -1. A third value, an `i64` that is different for each
    term that counts, stands for the index in ties and in the result.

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
    Value getLabel() {
      Operation *yield = getBlock().getTerminator();
      return yield->getNumOperands() > 2 ? yield->getOperand(2) : getIndices()[0];
    }
  }];
  let hasRegionVerifier = 1;
}

class Isaac_PartialOp<string mnemonic> : Isaac_ScopeOp<mnemonic, [Pure]> {
  let results = (outs Variadic<Isaac_Number>:$results);
  let extraClassDeclaration = [{
    OperandRange getTerms() { return getBlock().getTerminator()->getOperands(); }
  }];
  let hasRegionVerifier = 1;
}

def Isaac_ScanOp : Isaac_PartialOp<"scan"> {
  let summary = "Combines the terms up to a `place`, or with `reverse` those from it on";
  let description = [{
    The region has one index. The place is an index of the map, with the same extent, and the terms
    don't depend on it. An `exclusive` scan leaves out the term at the place itself.

    ```mlir
    %total = isaac.scan [sum] %i (%j < %n) -> f32 {
      %x = isaac.read %values[%j] : !isaac.array<1, f32>
      isaac.yield %x : f32
    }
    ```
  }];
  let arguments = (ins DenseI32ArrayAttr:$kinds, Variadic<I64>:$extents, I64:$place,
                       UnitAttr:$reverse, UnitAttr:$exclusive);
  let builders = [OpBuilder<(ins "DenseI32ArrayAttr":$kinds, "Value":$extent, "Value":$place,
                                 "TypeRange":$types)>];
  let assemblyFormat = [{
    custom<Combiners>($kinds) (`reverse` $reverse^)? (`exclusive` $exclusive^)? $place ` `
    custom<Scope>($extents, type($results), $region) attr-dict
  }];
}

def Isaac_RangeOp : Isaac_PartialOp<"range"> {
  let summary = "Combines the terms from `first` up to `end`, which are few enough for one thread";
  let description = [{
    The region has one index, and is run only for those terms. There are about `usual` of them.

    ```mlir
    %total = isaac.range [sum] %first to %end usual 4 (%j < %n) -> f32 { ... }
    ```
  }];
  let arguments = (ins DenseI32ArrayAttr:$kinds, Variadic<I64>:$extents, I64:$first, I64:$end,
                       I64Attr:$usual);
  let builders = [OpBuilder<(ins "DenseI32ArrayAttr":$kinds, "Value":$extent, "Value":$first,
                                 "Value":$end, "int64_t":$usual, "TypeRange":$types)>];
  let assemblyFormat = [{
    custom<Combiners>($kinds) $first `to` $end `usual` $usual ` `
    custom<Scope>($extents, type($results), $region) attr-dict
  }];
}

def Isaac_LimitOp : Isaac_Op<"limit", [HasParent<"LaunchOp">]> {
  let summary = "Lets a launch skip the tiles in which an `index` is not below a `bound`";
  let description = "The bound depends on no index, but may be read from memory. It is about `usual`.";
  let arguments = (ins I64:$index, I64:$bound, I64Attr:$usual);
  let assemblyFormat = "$index `below` $bound `usual` $usual attr-dict";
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
