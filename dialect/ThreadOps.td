// What one thread does: what isaac-vectorize gives.

#ifndef ISAAC_THREADOPS_TD
#define ISAAC_THREADOPS_TD

include "dialect/Bases.td"
include "dialect/Layouts.td"

def Isaac_Base : AnyTypeOf<[Isaac_MemoryType, Isaac_SharedType]>;

// An address is a base, plus an offset and a constant displacement in bytes.

def Isaac_LoadOp : Isaac_Op<"load"> {
  let summary = "Loads consecutive elements with one aligned access, or zeros where not the mask";
  let description = [{
    There may be one mask for all the elements, or one for each. Where those disagree, as they do at
    the end of a row, the elements go one by one.

    ```mlir
    %v:4 = isaac.load %x[%offset + 64] if %inside : !isaac.memory, i32, 4 of f32
    ```
  }];
  let arguments = (ins Arg<Isaac_Base, "", [MemRead]>:$base, AnySignlessInteger:$offset,
                       I64Attr:$displacement, Variadic<I1>:$masks);
  let results = (outs Variadic<Isaac_Number>:$values);
  let assemblyFormat = [{
    $base `[` $offset `+` $displacement `]` (`if` $masks^)? attr-dict
    `:` custom<Elements>(type($base), type($offset), type($values))
  }];
  let hasVerifier = 1;
}

def Isaac_StoreOp : Isaac_Op<"store", [AttrSizedOperandSegments]> {
  let summary = "Stores consecutive elements with one aligned access, under masks as `isaac.load`'s";
  let description = "What is `streamed` leaves the caches first.";
  let arguments = (ins Variadic<Isaac_Number>:$values, Arg<Isaac_Base, "", [MemWrite]>:$base,
                       AnySignlessInteger:$offset, I64Attr:$displacement, Variadic<I1>:$masks,
                       UnitAttr:$streamed);
  let assemblyFormat = [{
    `(` $values `)` `,` $base `[` $offset `+` $displacement `]` (`if` $masks^)? attr-dict
    `:` custom<Elements>(type($base), type($offset), type($values))
  }];
  let hasVerifier = 1;
}

def Isaac_SendOp : Isaac_Op<"send"> {
  let summary = "Starts to store 4 to 16 bytes in the inbox of the cluster's block of that `rank`";
  let arguments = (ins Variadic<Isaac_Number>:$values, Isaac_SharedType:$base,
                       AnySignlessInteger:$offset, I64Attr:$displacement, AnySignlessInteger:$rank);
  let assemblyFormat = [{
    `(` $values `)` `,` $base `[` $offset `+` $displacement `]` `to` $rank attr-dict
    `:` custom<Elements>(type($base), type($offset), type($values)) `,` type($rank)
  }];
  let hasVerifier = 1;
}

def Isaac_CopyOp : Isaac_Op<"copy"> {
  let summary = "Starts to copy 4, 8 or 16 `bytes` to shared memory, or zeros where not the mask";
  let description = [{
    Several masks each stand for an equal part, and each implies those before it. A `cached` copy goes
    through the L1 cache, as one of fewer than 16 bytes always does.
  }];
  let arguments = (ins Isaac_MemoryType:$source, AnySignlessInteger:$sourceOffset,
                       I64Attr:$sourceDisplacement, Isaac_SharedType:$base,
                       AnySignlessInteger:$offset, I64Attr:$displacement, I64Attr:$bytes,
                       Variadic<I1>:$masks, UnitAttr:$cached);
  let assemblyFormat = [{
    $bytes `from` $source `[` $sourceOffset `+` $sourceDisplacement `]` `to` $base `[` $offset `+`
    $displacement `]` (`if` $masks^)? attr-dict
    `:` type($sourceOffset) `,` qualified(type($base)) `,` type($offset)
  }];
}

def Isaac_MisalignmentOp : Isaac_Op<"misalignment", [Pure]> {
  let summary = "How many elements of so many `bytes` a memory starts past a multiple of 16 bytes";
  let arguments = (ins Isaac_MemoryType:$memory,
                       ConfinedAttr<I64Attr, [IntMinValue<1>, IntMaxValue<16>]>:$bytes);
  let results = (outs I64:$result);
  let assemblyFormat = "$memory `by` $bytes attr-dict";
}

def Isaac_ShiftOp : Isaac_Op<"shift", [Pure]> {
  let summary = "The elements that start so many `places` into `values`";
  let description = [{
    `places` is a multiple of `step`, and below `width`. Both are powers of two.

    ```mlir
    %run:4 = isaac.shift(%a, %b, %c, %d, %e, %f, %g, %h) by %skew step 1 below 4
        : i32, 8 of f16 -> 4 of f16
    ```
  }];
  let arguments = (ins Variadic<Isaac_Number>:$values, AnySignlessInteger:$places, I64Attr:$step,
                       I64Attr:$width);
  let results = (outs Variadic<Isaac_Number>:$results);
  let assemblyFormat = [{
    `(` $values `)` `by` $places `step` $step `below` $width attr-dict `:` type($places) `,`
    custom<Repeated>(type($values)) `->` custom<Repeated>(type($results))
  }];
  let hasVerifier = 1;
}

def Isaac_PrefetchOp : Isaac_Op<"prefetch"> {
  let summary = "Asks for the line at an address to be brought into the L2 cache, if `mask`";
  let arguments = (ins Isaac_MemoryType:$base, AnySignlessInteger:$offset, I64Attr:$displacement,
                       Optional<I1>:$mask);
  let assemblyFormat = [{
    $base `[` $offset `+` $displacement `]` (`if` $mask^)? attr-dict `:` type($offset)
  }];
}

def Isaac_LoadMatrixOp : Isaac_Op<"load_matrix"> {
  let summary = "A warp loads 1, 2 or 4 matrices of 8 rows of 16 bytes, as `ldmatrix`";
  let arguments = (ins Arg<Isaac_SharedType, "", [MemRead]>:$base, AnySignlessInteger:$offset,
                       I64Attr:$displacement, UnitAttr:$transpose);
  let results = (outs Variadic<Isaac_Number>:$values);
  let assemblyFormat = [{
    (`transpose` $transpose^)? $base `[` $offset `+` $displacement `]` attr-dict
    `:` custom<Elements>(type($base), type($offset), type($values))
  }];
  let hasVerifier = 1;
}

def Isaac_StoreMatrixOp : Isaac_Op<"store_matrix"> {
  let summary = "A warp stores 1, 2 or 4 matrices of 8 rows of 16 bytes, as `stmatrix`";
  let arguments = (ins Variadic<Isaac_Number>:$values, Arg<Isaac_SharedType, "", [MemWrite]>:$base,
                       AnySignlessInteger:$offset, I64Attr:$displacement, UnitAttr:$transpose);
  let assemblyFormat = [{
    (`transpose` $transpose^)? `(` $values `)` `,` $base `[` $offset `+` $displacement `]` attr-dict
    `:` custom<Elements>(type($base), type($offset), type($values))
  }];
  let hasVerifier = 1;
}

def Isaac_ShuffleOp : Isaac_Op<"shuffle", [SameOperandsAndResultType]> {
  let summary = "The value in the lane whose number is this one's XOR `lanes`";
  let arguments = (ins Isaac_Number:$value, I64Attr:$lanes);
  let results = (outs Isaac_Number:$result);
  let assemblyFormat = "$value `xor` $lanes attr-dict `:` type($value)";
}

def Isaac_DescriptorOp : Isaac_Op<"descriptor", [Pure]> {
  let summary = "Tells wgmma where an operand is in shared memory";
  let description = "`leading` and `stride` are the byte offsets of those names in the PTX ISA.";
  let arguments = (ins Isaac_SharedType:$base, AnySignlessInteger:$offset, I64Attr:$displacement,
                       I64Attr:$leading, I64Attr:$stride);
  let results = (outs I64:$result);
  let assemblyFormat = [{
    $base `[` $offset `+` $displacement `]` `leading` $leading `stride` $stride attr-dict
    `:` qualified(type($base)) `,` type($offset)
  }];
}

def Isaac_MmaOp : Isaac_Op<"mma", [AttrSizedOperandSegments]> {
  let summary = "One matrix instruction: `mma.sync` for a warp or, if `async`, `wgmma` for four";
  let description = [{
    An operand is the thread's elements in the order that the PTX ISA gives them, or an
    `isaac.descriptor`. Without an accumulator, the sum starts at zero.
  }];
  let arguments = (ins Variadic<Isaac_Number>:$lhs, Variadic<Isaac_Number>:$rhs,
                       Variadic<Isaac_Number>:$accumulator, TypeAttr:$operandType, UnitAttr:$async,
                       UnitAttr:$negate, UnitAttr:$transposeLhs, UnitAttr:$transposeRhs);
  let results = (outs Variadic<Isaac_Number>:$results);
  let assemblyFormat = [{
    `(` $lhs `)` `(` $rhs `)` `(` $accumulator `)` attr-dict `:` custom<Repeated>(type($lhs)) `,`
    custom<Repeated>(type($rhs)) `,` custom<Repeated>(type($accumulator))
    `->` custom<Repeated>(type($results))
  }];
  let hasVerifier = 1;
}

#endif // ISAAC_THREADOPS_TD
