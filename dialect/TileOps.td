// Launches over tiles: what isaac-tile gives.

#ifndef ISAAC_TILEOPS_TD
#define ISAAC_TILEOPS_TD

include "dialect/Bases.td"
include "dialect/Layouts.td"

def Isaac_ProductOp : Isaac_Op<"product", [Pure, AllTypesMatch<["lhs", "rhs"]>]> {
  let summary = "The product of two scalars that a matrix instruction can take, in a wider type";
  let description = [{
    A sum of these is a contraction: `isaac-tile` turns it into `isaac.gemm`. `f32` operands are
    already rounded to tf32. Tensor cores truncate as they accumulate, so `flush` may ask that the
    sum move to ordinary additions after at most that many steps of the summed indices. Where `filter`
    is false a factor is zero, and the product may be left out whatever the other is. A `repeated` one
    is computed in several launches, which must add its terms in the same order.

    ```mlir
    %p = isaac.product %a, %b : bf16 -> f32
    ```
  }];
  let arguments = (ins Isaac_Number:$lhs, Isaac_Number:$rhs, Optional<I1>:$filter,
                       DefaultValuedAttr<I64Attr, "0">:$flush, UnitAttr:$repeated);
  let results = (outs Isaac_Number:$result);
  let assemblyFormat = [{
    (`repeated` $repeated^)? $lhs `,` $rhs (`if` $filter^)? (`flush` $flush^)? attr-dict
    `:` type($lhs) `->` type($result)
  }];
  let extraClassDeclaration = "OperandRange getFactors() { return getOperands().take_front(2); }";
  let hasVerifier = 1;
}

def Isaac_GridOp : Isaac_ScopeOp<"grid", [NoTerminator, HasParent<"KernelOp">]> {
  let summary = "A tiled launch, whose indices are the cluster, the block in it, and the thread";
  let description = [{
    An op on tiles is carried out by all the threads of a block together. `occupancy` is how many
    blocks must fit on a multiprocessor at once. `prefetch` and `lookahead` are isaac-tile's options,
    kept for isaac-prefetch.

    ```mlir
    isaac.grid @gemm_0 (%cluster < %c66, %rank < %c2, %thread < %c384) { ... }
    ```
  }];
  let arguments = (ins SymbolNameAttr:$entry, Variadic<I64>:$extents,
                       DefaultValuedAttr<I64Attr, "1">:$occupancy,
                       DefaultValuedAttr<I64Attr, "0">:$prefetch,
                       DefaultValuedAttr<I64Attr, "0">:$lookahead,
                       DefaultValuedAttr<I64Attr, "0">:$sharedBytes);
  let builders = [OpBuilder<(ins "StringRef":$entry, "ValueRange":$extents)>];
  let assemblyFormat = "$entry custom<Scope>($extents, $region) attr-dict";
  let extraClassDeclaration = [{
    Value getCluster() { return getIndices()[0]; }
    Value getRank() { return getIndices()[1]; }
    int64_t getClusterSize() { return *getConstantIntValue(getExtents()[1]); }
    int64_t getThreadCount() { return *getConstantIntValue(getExtents()[2]); }
    void setThreadCount(int64_t count);
  }];
  let hasVerifier = 1;
}

def Isaac_WarpsOp : Isaac_ScopeOp<"warps", [NoTerminator, HasParent<"GridOp">]> {
  let summary = "The work of some of a block's warps, whose indices are the team and its thread";
  let description = [{
    Consecutive ops take consecutive threads of the block, and run side by side. Each team runs the
    region on its own, as a block would, with its shared tiles `teamBytes` after the previous team's.
    `registers` sets each thread's share of the registers.
  }];
  let arguments = (ins Variadic<I64>:$extents, DefaultValuedAttr<I64Attr, "0">:$registers,
                       DefaultValuedAttr<I64Attr, "0">:$teamBytes);
  let builders = [OpBuilder<(ins "ValueRange":$extents)>];
  let assemblyFormat = "custom<Scope>($extents, $region) attr-dict";
  let extraClassDeclaration = [{
    Value getTeam() { return getIndices()[0]; }
    int64_t getTeamCount() { return *getConstantIntValue(getExtents()[0]); }
    int64_t getThreadCount() { return *getConstantIntValue(getExtents()[1]); }
  }];
  let hasVerifier = 1;
}

def Isaac_IotaOp : Isaac_Op<"iota", [Pure]> {
  let summary = "Each element's place along one axis of the tile";
  let arguments = (ins I64Attr:$axis);
  let results = (outs StaticShapeTensorOf<[I64]>:$result);
  let assemblyFormat = "$axis attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def Isaac_BroadcastOp : Isaac_Op<"broadcast", [Pure, SameOperandsAndResultElementType]> {
  let summary = "Repeats a scalar, or a tile along its axes of size 1";
  let arguments = (ins ScalarOrTile<Isaac_Number>:$source);
  let results = (outs Isaac_Tile:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
  let hasVerifier = 1;
}

def Isaac_SliceOp : Isaac_Op<"slice", [Pure, SameOperandsAndResultElementType]> {
  let summary = "The part of a tile that starts at `origin`, and stays in the same threads";
  let arguments = (ins Isaac_Tile:$source, DenseI64ArrayAttr:$origin);
  let results = (outs Isaac_Tile:$result);
  let assemblyFormat = "$source $origin attr-dict `:` type($source) `->` type($result)";
  let hasVerifier = 1;
}

def Isaac_AccumulateOp : Isaac_Op<"accumulate", [
    Pure, SameVariadicOperandSize, AllTypesMatch<["partials", "results"]>]> {
  let summary = "Folds a tile of terms into partial results, along the axes that those lack";
  let description = [{
    No thread talks to another here: each folds the terms that it holds into its own copy of the
    partial results, and `isaac.merge` later combines the copies.

    ```mlir
    %next = isaac.accumulate [sum] %terms into %partial : tensor<4x256xf32> into tensor<4x1xf32>
    ```
  }];
  let arguments = (ins DenseI32ArrayAttr:$kinds, Variadic<Isaac_Tile>:$terms,
                       Variadic<Isaac_Tile>:$partials);
  let results = (outs Variadic<Isaac_Tile>:$results);
  let assemblyFormat = [{
    custom<Combiners>($kinds) $terms `into` $partials attr-dict `:` type($terms) `into` type($partials)
  }];
  let hasVerifier = 1;
}

def Isaac_MergeOp : Isaac_Op<"merge", [AllTypesMatch<["partials", "results"]>]> {
  let summary = "Combines partial results across the threads that differ along `axes`";
  let description = [{
    With `cluster`, it also combines across the cluster's blocks. The order is fixed. Results that
    are only `written` to memory are right only in the thread that writes them and, in a cluster, only
    in the block whose `isaac.share` they are.

    ```mlir
    %total = isaac.merge [sum] %partial axes [1] cluster : tensor<4x1xf32>
    ```
  }];
  let arguments = (ins DenseI32ArrayAttr:$kinds, Variadic<Isaac_Tile>:$partials,
                       DenseI64ArrayAttr:$axes, UnitAttr:$cluster, UnitAttr:$written);
  let results = (outs Variadic<Isaac_Tile>:$results);
  let assemblyFormat = [{
    custom<Combiners>($kinds) $partials `axes` $axes (`cluster` $cluster^)?
    (`written` $written^)? attr-dict `:` type($partials)
  }];
  let hasVerifier = 1;
}

def Isaac_ShareOp : Isaac_Op<"share", [Pure]> {
  let summary = "Holds for each element of a tile in just one of the cluster's blocks";
  let results = (outs StaticShapeTensorOf<[I1]>:$result);
  let assemblyFormat = "attr-dict `:` type($result)";
}

def Isaac_HullOp : Isaac_Op<"hull", [Pure]> {
  let summary = "The highest element of a tile that this thread holds, or the `lowest`";
  let description = "It bounds a loop whose terms a filter drops. Threads may disagree on it.";
  let arguments = (ins StaticShapeTensorOf<[I64]>:$source, UnitAttr:$lowest);
  let results = (outs I64:$result);
  let assemblyFormat = "(`lowest` $lowest^)? $source attr-dict `:` type($source)";
}

def Isaac_SparseMapOp : Isaac_Op<"sparse_map", [
    Pure, SingleBlock, AllTypesMatch<["otherwise", "result"]>]> {
  let summary = "Runs scalar code on the few elements where a mask holds, and keeps the others";
  let description = "Its block takes one element of each of the `sources`.";
  let arguments = (ins StaticShapeTensorOf<[I1]>:$mask, Isaac_Tile:$otherwise,
                       Variadic<Isaac_Tile>:$sources);
  let results = (outs Isaac_Tile:$result);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    `(` $sources `)` `if` $mask `else` $otherwise attr-dict `:` functional-type(operands, results)
    $region
  }];
  let hasRegionVerifier = 1;
}

def Isaac_GemmOp : Isaac_Op<"gemm", [AllTypesMatch<["accumulator", "result"]>]> {
  let summary = "Adds the matrix product of two tiles to an accumulator, on the tensor cores";
  let description = [{
    `rows`, `columns` and `depth` each list axes, fastest first. `lhs` spans the rows and the depth,
    and `rhs` the columns and the depth. A convolution differs from a plain product only in having
    more axes in each. All three span any other axis, along which lie the matrices of a batch.
    An operand is a tile in registers or in shared memory.

    An `async` product, by wgmma, is only started. Until `isaac.gemm_wait`, its operands must stay
    as they are and its result may only be the accumulator of another. Nothing depends on the
    results past the first `used` places of each axis, if those are given. Its lanes hold each eight
    rows in the instruction's order, or `shuffled`.

    A left operand in registers may be computed in several `slices` of the depth, each while the
    tensor cores take the one before. If the wait that follows leaves a batch pending, there are two,
    and each is a batch of its own.

    ```mlir
    %c = isaac.gemm %a, %b into %acc rows [0] columns [1] depth [2]
        : tensor<64x1x16xf16>, tensor<1x64x16xf16> into tensor<64x64x1xf32>
    ```
  }];
  let arguments = (ins AnyTypeOf<[Isaac_Tile, Isaac_SharedType]>:$lhs,
                       AnyTypeOf<[Isaac_Tile, Isaac_SharedType]>:$rhs, Isaac_Tile:$accumulator,
                       DenseI64ArrayAttr:$rows, DenseI64ArrayAttr:$columns,
                       DenseI64ArrayAttr:$depth, UnitAttr:$negate, UnitAttr:$async,
                       UnitAttr:$shuffled,
                       OptionalAttr<DenseI64ArrayAttr>:$used,
                       DefaultValuedAttr<ConfinedAttr<I64Attr, [IntPositive]>, "1">:$slices);
  let results = (outs Isaac_Tile:$result);
  let assemblyFormat = [{
    (`async` $async^)? (`negate` $negate^)? (`shuffled` $shuffled^)? $lhs `,` $rhs
    `into` $accumulator `rows` $rows `columns` $columns `depth` $depth (`used` $used^)? attr-dict
    `:` type($lhs) `,` type($rhs) `into` type($result)
  }];
  let extraClassDeclaration = [{
    AxisGroup getRowGroup();
    AxisGroup getColumnGroup();
    AxisGroup getDepthGroup();
    /// The axes along which there are several matrices.
    SmallVector<int64_t> getBatch();
    Type getOperandElementType();
  }];
  let hasVerifier = 1;
}

def Isaac_GemmCommitOp : Isaac_Op<"gemm_commit"> {
  let summary = "Ends a batch of asynchronous products, so that it can be awaited before the next";
  let assemblyFormat = "attr-dict";
}

def Isaac_GemmWaitOp : Isaac_Op<"gemm_wait", [AllTypesMatch<["accumulators", "results"]>]> {
  let summary = "Waits until at most `pending` batches of asynchronous products are unfinished";
  let description = [{
    It first ends the batch of those started since the last wait or `isaac.gemm_commit` in its block.
    The `accumulators` are results of the batches that it waits for. A `late` wait may have other
    values among them, and comes after all the work that gives those. It starts a basic block.
  }];
  let arguments = (ins Variadic<AnyType>:$accumulators, I64Attr:$pending, UnitAttr:$late);
  let results = (outs Variadic<AnyType>:$results);
  let assemblyFormat = [{
    (`late` $late^)? `pending` $pending (`for` $accumulators^ `:` type($accumulators))? attr-dict
  }];
}

#endif // ISAAC_TILEOPS_TD
