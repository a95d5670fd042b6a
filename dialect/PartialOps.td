// Reductions of which a launch does one part for each of its tiles.

#ifndef ISAAC_PARTIALOPS_TD
#define ISAAC_PARTIALOPS_TD

include "dialect/Bases.td"

def Isaac_PartsOp : Isaac_Op<"parts", [HasParent<"KernelOp">]> {
  let summary = "How many parts an `isaac.partial` gives, until its launch is tiled";
  let description = [{
    It will be about `usual`, and no more than `most`.

    ```mlir
    %parts = isaac.parts usual 256 most 16384
    ```
  }];
  let arguments = (ins ConfinedAttr<I64Attr, [IntPositive]>:$usual,
                       ConfinedAttr<I64Attr, [IntPositive]>:$most);
  let results = (outs Res<I64, "", [MemAlloc]>:$result);
  let assemblyFormat = "`usual` $usual `most` $most attr-dict";
}

def Isaac_PartialOp : Isaac_Op<"partial", [AttrSizedOperandSegments, MemoryEffects<[MemWrite]>]> {
  let summary = "Combines terms along the indices that its subscripts lack, in parts";
  let description = [{
    There is a buffer for each of the terms, which are as those of an `isaac.reduce`. Its first
    dimension has an `isaac.parts` for its extent, and the subscripts pick from the others. Each point
    of the launch where the mask holds counts in just one part. Tiling decides in which.

    With a `rate`, the first term is a maximum's and the others are sums'. Each of those is multiplied
    by the `isaac.weight` of the first, below the maximum of its part.

    ```mlir
    isaac.partial [sum] %term into %sums[%n] : f32 into !isaac.array<2, f32>
    ```
  }];
  let arguments = (ins DenseI32ArrayAttr:$kinds, Variadic<Isaac_Number>:$terms,
                       Variadic<Isaac_ArrayType>:$buffers, Variadic<I64>:$subscripts,
                       Optional<I1>:$mask, OptionalAttr<F64Attr>:$rate);
  let assemblyFormat = [{
    custom<Combiners>($kinds) $terms (`rate` $rate^)? `into` $buffers `[` $subscripts `]`
    (`if` $mask^)? attr-dict `:` type($terms) `into` type($buffers)
  }];
  let extraClassDeclaration = [{
    PartsOp getParts();
  }];
  let hasVerifier = 1;
}

#endif // ISAAC_PARTIALOPS_TD
