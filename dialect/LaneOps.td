// How threads vote, count together and signal other blocks: what isaac-expand gives.

#ifndef ISAAC_LANEOPS_TD
#define ISAAC_LANEOPS_TD

include "dialect/Bases.td"
include "dialect/Layouts.td"

def Isaac_LaneValueOp : Isaac_Op<"lane_value"> {
  let summary = "The value in the warp's lane of that number, modulo 32";
  let arguments = (ins I32:$value, I32:$lane);
  let results = (outs I32:$result);
  let assemblyFormat = "$value `of` $lane attr-dict";
}

def Isaac_BallotOp : Isaac_Op<"ballot"> {
  let summary = "A bit for each of the warp's lanes in which the condition holds";
  let arguments = (ins I1:$condition);
  let results = (outs I32:$result);
  let assemblyFormat = "$condition attr-dict";
}

def Isaac_CountBitsOp : Isaac_Op<"count_bits", [Pure]> {
  let summary = "How many bits are set";
  let arguments = (ins I32:$bits);
  let results = (outs I32:$result);
  let assemblyFormat = "$bits attr-dict";
}

def Isaac_FetchAddOp : Isaac_Op<"fetch_add", [AllTypesMatch<["value", "result"]>]> {
  let summary = "Adds atomically to the integer at a byte `offset` if `mask`, and gives what it was";
  let arguments = (ins AnyTypeOf<[I32, I64]>:$value,
                       AnyTypeOf<[Isaac_MemoryType, Isaac_SharedType]>:$base, I64:$offset, I1:$mask);
  let results = (outs AnyTypeOf<[I32, I64]>:$result);
  let assemblyFormat = [{
    $value `,` $base `[` $offset `]` `if` $mask attr-dict `:` type($value) `,` type($base)
  }];
}

def Isaac_PublishOp : Isaac_Op<"publish"> {
  let summary = "Stores 8 bytes at once, for other blocks to `isaac.observe`. It orders nothing";
  let arguments = (ins I64:$value, Isaac_MemoryType:$base, I64:$offset);
  let assemblyFormat = "$value `,` $base `[` $offset `]` attr-dict";
}

def Isaac_ObserveOp : Isaac_Op<"observe"> {
  let summary = "Loads 8 bytes at once, which in time are those that were published";
  let arguments = (ins Isaac_MemoryType:$base, I64:$offset);
  let results = (outs I64:$result);
  let assemblyFormat = "$base `[` $offset `]` attr-dict";
}

#endif // ISAAC_LANEOPS_TD
