// Kernels in index notation: what specialization gives, and what fusion turns into launches.

#ifndef ISAAC_OPS_TD
#define ISAAC_OPS_TD

include "dialect/Bases.td"

def Isaac_Combiner : I32Enum<"Combiner", "how the terms of a reduction meet", [
    I32EnumCase<"Sum", 0, "sum">, I32EnumCase<"Prod", 1, "prod">,
    I32EnumCase<"Max", 2, "max">, I32EnumCase<"Min", 3, "min">,
    I32EnumCase<"Any", 4, "any">, I32EnumCase<"All", 5, "all">,
    I32EnumCase<"ArgMax", 6, "argmax">, I32EnumCase<"ArgMin", 7, "argmin">,
    I32EnumCase<"SumExp", 8, "sumexp">, I32EnumCase<"ComplexProd", 9, "cprod">,
    I32EnumCase<"Moments", 10, "moments">]> {
  let cppNamespace = "::mlir::isaac";
}

def Isaac_Builtin : I32EnumAttr<"Builtin", "a function of the language", [
    I32EnumAttrCase<"Gelu", 0, "gelu">, I32EnumAttrCase<"Silu", 1, "silu">,
    I32EnumAttrCase<"Sigmoid", 2, "sigmoid">, I32EnumAttrCase<"Tf32", 3, "tf32">,
    I32EnumAttrCase<"ToSigned", 4, "to_signed">, I32EnumAttrCase<"ToUnsigned", 5, "to_unsigned">,
    I32EnumAttrCase<"ToFloat8", 6, "to_f8">, I32EnumAttrCase<"Exp2Flushed", 7, "exp2_flushed">]> {
  let cppNamespace = "::mlir::isaac";
}

//===------------------------------------------------------------------------------------------===//
// The kernel and its arguments
//===------------------------------------------------------------------------------------------===//

def Isaac_KernelOp : Isaac_Op<"kernel", [
    Symbol, IsolatedFromAbove, SingleBlock, NoRegionArguments]> {
  let summary = "A kernel specialised to one problem";
  let description = [{
    The ops directly inside it describe what the host knows: arguments, extents and conditions.
    The builder makes an empty block, which must come to end in `isaac.return`.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name);
  let regions = (region SizedRegion<1>:$region);
  let skipDefaultBuilders = 1;
  let builders = [OpBuilder<(ins "StringRef":$name)>];
  let assemblyFormat = "$sym_name attr-dict-with-keyword $region";
  let hasVerifier = 1;
}

def Isaac_ReturnOp : Isaac_Op<"return", [
    Terminator, HasParent<"KernelOp">, SameVariadicOperandSize]> {
  let summary = "Assigns arrays to the buffers of the outputs, all at once";
  let description = [{
    No buffer changes before this op, so a read of one always sees its old values. Fusion turns
    the assignments into writes and leaves this op empty.

    ```mlir
    isaac.return %sums into %y : !isaac.array<1, f32>
    ```
  }];
  let arguments = (ins Variadic<Isaac_ArrayType>:$values, Variadic<Isaac_ArrayType>:$buffers);
  let assemblyFormat = [{
    attr-dict ($values^ `into` $buffers `:` type($values)
               custom<SameTypes>(ref(type($values)), type($buffers)))?
  }];
  let hasVerifier = 1;
}

def Isaac_SymbolOp : Isaac_Op<"symbol", [Pure, HasParent<"KernelOp">]> {
  let summary = "An extent or a stride that is known only at launch";
  let description = [{
    It is the problem's symbol of that `number`: a multiple of `divisor`, from `min` to `max`.

    ```mlir
    %m = isaac.symbol 0 "M" divisor 8 from 8 to 4096
    ```
  }];
  let arguments = (ins I32Attr:$number, StrAttr:$name, ConfinedAttr<I64Attr, [IntPositive]>:$divisor,
                       I64Attr:$min, I64Attr:$max);
  let results = (outs I64:$result);
  let assemblyFormat = "$number $name `divisor` $divisor `from` $min `to` $max attr-dict";
}

def Isaac_DirectionOp : Isaac_Op<"direction", [Pure, HasParent<"KernelOp">]> {
  let summary = "1 in a launch that is to take its tiles backwards, and else 0";
  let description = [{
    A plan gives the two values in turn to the launches that ask. Each then starts with what the one
    before it wrote last, which is still in the L2 cache.

    ```mlir
    %direction = isaac.direction
    ```
  }];
  let results = (outs I64:$result);
  let assemblyFormat = "attr-dict";
}

def Isaac_ScalarOp : Isaac_Op<"scalar", [Pure, HasParent<"KernelOp">]> {
  let summary = "A scalar parameter";
  let description = [{
    `part` picks the real (0) or the imaginary (1) half of a complex one. A `bool` is an `i8`.

    ```mlir
    %alpha = isaac.scalar 3 "alpha" : f32
    ```
  }];
  let arguments = (ins I32Attr:$parameter, StrAttr:$name, OptionalAttr<I32Attr>:$part);
  let results = (outs Isaac_Number:$result);
  let assemblyFormat = "$parameter $name (`part` $part^)? attr-dict `:` type($result)";
}

def Isaac_ArgumentOp : Isaac_Op<"argument", [Pure, HasParent<"KernelOp">]> {
  let summary = "The address of a tensor parameter's first element";
  let description = [{
    ```mlir
    %x = isaac.argument 0 "x" align 16
    ```
  }];
  let arguments = (ins I32Attr:$parameter, StrAttr:$name,
                       ConfinedAttr<I64Attr, [IntPositive]>:$alignment);
  let results = (outs Isaac_MemoryType:$result);
  let assemblyFormat = "$parameter $name `align` $alignment attr-dict";
}

def Isaac_WorkspaceOp : Isaac_Op<"workspace", [HasParent<"KernelOp">]> {
  let summary = "Uninitialised scratch memory that lasts for one call, aligned to 256 bytes";
  let arguments = (ins I64:$bytes);
  let results = (outs Res<Isaac_MemoryType, "", [MemAlloc]>:$result);
  let assemblyFormat = "$bytes attr-dict";
}

def Isaac_BufferOp : Isaac_Op<"buffer", [Pure, HasParent<"KernelOp">, SameVariadicOperandSize]> {
  let summary = "A strided view of memory";
  let description = [{
    Strides and the offset count elements. A `bool` tensor is a buffer of `i8`, and a complex one
    is two buffers, at offsets 0 and 1.

    ```mlir
    %a = isaac.buffer %x[%m, %c64] strides [%c64, %c1] : !isaac.array<2, bf16>
    ```
  }];
  let arguments = (ins Isaac_MemoryType:$memory, Variadic<I64>:$extents, Variadic<I64>:$strides,
                       DefaultValuedAttr<I64Attr, "0">:$offset);
  let results = (outs Isaac_ArrayType:$result);
  let assemblyFormat = [{
    $memory `[` $extents `]` `strides` `[` $strides `]` (`offset` $offset^)? attr-dict
    `:` qualified(type($result))
  }];
  let hasVerifier = 1;
}

def Isaac_RequireOp : Isaac_Op<"require", [HasParent<"KernelOp">]> {
  let summary = "A condition on symbols that the host checks before each launch";
  let description = [{
    ```mlir
    isaac.require %fits, "a read of 'x' is out of bounds"
    ```
  }];
  let arguments = (ins I1:$condition, StrAttr:$message);
  let assemblyFormat = "$condition `,` $message attr-dict";
  let hasCanonicalizeMethod = 1;
}

//===------------------------------------------------------------------------------------------===//
// Index notation
//===------------------------------------------------------------------------------------------===//

def Isaac_MapOp : Isaac_ScopeOp<"map", [Pure, HasParent<"KernelOp">]> {
  let summary = "Arrays given by a formula for each element";
  let description = [{
    The region is straight-line scalar code, all of it safe to run speculatively. The builder makes
    its block and indices, and the caller ends it in `isaac.yield`.

    ```mlir
    %t = isaac.map (%i < %n, %j < %m) -> !isaac.array<2, f32> {
      %v = isaac.read %x[%j, %i] : !isaac.array<2, f32>
      isaac.yield %v : f32
    }
    ```
  }];
  let arguments = (ins Variadic<I64>:$extents);
  let results = (outs Variadic<Isaac_ArrayType>:$results);
  let builders = [OpBuilder<(ins "ValueRange":$extents, "TypeRange":$elementTypes)>];
  let assemblyFormat = "custom<Scope>($extents, type($results), $region) attr-dict";
  let hasRegionVerifier = 1;
}

def Isaac_ReduceOp : Isaac_ScopeOp<"reduce", [Pure, AttrSizedOperandSegments]> {
  let summary = "Combines the terms that its region yields, over all values of its indices";
  let description = [{
    Each combiner takes the next one, two or four yielded values, and gives as many results.

    | Combiner | Terms | Result | Identity |
    |---|---|---|---|
    | `sum`, `prod` | a number | | 0, 1 |
    | `max`, `min` | a float or a signed integer | NaN wins | the lowest, the highest |
    | `any`, `all` | `i1` | | false, true |
    | `argmax`, `argmin` | a value, an `i64` index | the first NaN, else the first best | as `max` or `min`, with the highest index |
    | `sumexp` | `x`, a weight `w` | `max x`, and the sum of `w * exp(x - max x)` | -inf, 0 |
    | `cprod` | a real and an imaginary part | the complex product | 1, 0 |
    | `moments` | of some values `x`: their count, a pivot `p`, and the sums of `x - p` and its square | the same of all of them, with `p` near their mean | zeros |

    Where an `if` condition is false the results are unspecified, and the work may be skipped.

    ```mlir
    %total = isaac.reduce [sum] (%k < %n) -> f32 {
      %v = isaac.read %x[%i, %k] : !isaac.array<2, f32>
      isaac.yield %v : f32
    }
    ```
  }];
  let arguments = (ins DenseI32ArrayAttr:$kinds, Variadic<I64>:$extents, Optional<I1>:$guard);
  let results = (outs Variadic<Isaac_Number>:$results);
  let builders = [OpBuilder<(ins "ArrayRef<Combiner>":$combiners, "ValueRange":$extents,
                                 "TypeRange":$types, CArg<"Value", "{}">:$guard)>];
  let assemblyFormat = [{
    custom<Combiners>($kinds) (`if` $guard^ `:`)? custom<Scope>($extents, type($results), $region)
    attr-dict
  }];
  let extraClassDeclaration = [{
    SmallVector<Combiner> getCombiners();
    OperandRange getTerms() { return getBlock().getTerminator()->getOperands(); }
  }];
  let hasRegionVerifier = 1;
}

def Isaac_YieldOp : Isaac_Op<"yield", [Pure, Terminator]> {
  let summary = "Gives a map's elements or a reduction's terms";
  let arguments = (ins Variadic<Isaac_Number>:$values);
  let assemblyFormat = "$values attr-dict `:` type($values)";
}

def Isaac_WeightOp : Isaac_Op<"weight", [
    Pure, HasParent<"ReduceOp">, AllTypesMatch<["exponent", "result"]>]> {
  let summary = "`2 ** (rate * (x - top))`, where `top` is the maximum of `x` over its reduction";
  let description = [{
    It lets a sum use that maximum without waiting for it. The loop subtracts the maximum so far, and
    rescales its sums when that rises. So a reduction has at most one weight, and each of its terms
    that depends on the weight is a sum's, and is proportional to it but for rounding.

    The weight of -inf is 0, even where that is the maximum. So may be one that is subnormal. A term
    whose weight is 0 because a `select` chose -inf may be left out.

    ```mlir
    %total = isaac.reduce [sum] (%j < %n) -> f32 {
      %x = isaac.read %scores[%i, %j] : !isaac.array<2, f32>
      %w = isaac.weight %x rate 1.4426950408889634 : f32
      isaac.yield %w : f32
    }
    ```
  }];
  let arguments = (ins AnyTypeOf<[F32, F64]>:$exponent, F64Attr:$rate);
  let results = (outs AnyFloat:$result);
  let assemblyFormat = "$exponent `rate` $rate attr-dict `:` type($result)";
}

def Isaac_ReadOp : Isaac_Op<"read", [Pure, AttrSizedOperandSegments]> {
  let summary = "An element of an array, or a tile of them";
  let description = [{
    The subscripts must be in bounds wherever the mask holds. Elsewhere nothing is read and the
    result is 0. After tiling, the subscripts, the mask and the result are tiles of one shape.

    ```mlir
    %v = isaac.read %x[%i, %j] if %inside : !isaac.array<2, f32>
    ```
  }];
  let arguments = (ins Isaac_ArrayType:$array, Variadic<ScalarOrTile<I64>>:$subscripts,
                       Optional<ScalarOrTile<I1>>:$mask);
  let results = (outs ScalarOrTile<Isaac_Number>:$result);
  let builders = [OpBuilder<(ins "Value":$array, "ValueRange":$subscripts,
                                 CArg<"Value", "{}">:$mask)>];
  let assemblyFormat = [{
    $array `[` $subscripts `]` (`if` $mask^)? attr-dict `:`
    custom<AccessTypes>(ref($subscripts), ref($mask), type($array), type($result),
                        type($subscripts), type($mask))
  }];
  let hasVerifier = 1;
  let hasCanonicalizer = 1;
}

//===------------------------------------------------------------------------------------------===//
// Launches
//===------------------------------------------------------------------------------------------===//

def Isaac_LaunchOp : Isaac_ScopeOp<"launch", [NoTerminator, HasParent<"KernelOp">]> {
  let summary = "One GPU launch: its region runs once for each value of its indices, in any order";
  let description = [{
    ```mlir
    isaac.launch @copy_0 (%i < %n) {
      %v = isaac.read %x[%i] : !isaac.array<1, f32>
      isaac.write %v, %y[%i] : !isaac.array<1, f32>
    }
    ```
  }];
  let arguments = (ins SymbolNameAttr:$entry, Variadic<I64>:$extents);
  let builders = [OpBuilder<(ins "StringRef":$entry, "ValueRange":$extents)>];
  let assemblyFormat = "$entry custom<Scope>($extents, $region) attr-dict";
}

def Isaac_EachOp : Isaac_ScopeOp<"each", [NoTerminator]> {
  let summary = "Further parallel indices inside a launch, which share the values around them";
  let description = "A softmax reduces a row and then writes `each` element of it.";
  let arguments = (ins Variadic<I64>:$extents);
  let builders = [OpBuilder<(ins "ValueRange":$extents)>];
  let assemblyFormat = "custom<Scope>($extents, $region) attr-dict";
}

def Isaac_WriteOp : Isaac_Op<"write", [AttrSizedOperandSegments, MemoryEffects<[MemWrite]>]> {
  let summary = "Stores an element, or a tile of them, in a buffer wherever the mask holds";
  let arguments = (ins ScalarOrTile<Isaac_Number>:$value, Isaac_ArrayType:$array,
                       Variadic<ScalarOrTile<I64>>:$subscripts, Optional<ScalarOrTile<I1>>:$mask);
  let assemblyFormat = [{
    $value `,` $array `[` $subscripts `]` (`if` $mask^)? attr-dict `:`
    custom<AccessTypes>(ref($subscripts), ref($mask), type($array), type($value),
                        type($subscripts), type($mask))
  }];
  let hasVerifier = 1;
  let hasCanonicalizeMethod = 1;
}

//===------------------------------------------------------------------------------------------===//
// Scalar functions that upstream lacks
//===------------------------------------------------------------------------------------------===//

class Isaac_DivisionOp<string mnemonic>
    : Isaac_Op<mnemonic, [Pure, Elementwise, SameOperandsAndResultType]> {
  let arguments = (ins ScalarOrTile<AnySignlessInteger>:$lhs, ScalarOrTile<AnySignlessInteger>:$rhs);
  let results = (outs ScalarOrTile<AnySignlessInteger>:$result);
  let assemblyFormat = "$lhs `,` $rhs attr-dict `:` type($result)";
  let hasFolder = 1;
}

def Isaac_FloorDivOp : Isaac_DivisionOp<"floordiv"> {
  let summary = "Signed division that rounds down, wraps, and gives 0 for a divisor of 0";
}

def Isaac_FloorModOp : Isaac_DivisionOp<"floormod"> {
  let summary = "The remainder of `isaac.floordiv`, with the divisor's sign; 0 for a divisor of 0";
}

def Isaac_BuiltinOp : Isaac_Op<"builtin", [Pure, Elementwise]> {
  let summary = "An activation, or a cast that saturates";
  let description = [{
    `gelu`, `silu` and `sigmoid` keep their operand's type, and `tf32` rounds an `f32` to 10
    fraction bits. `to_signed` and `to_unsigned` truncate a float to an integer, saturate, and turn
    NaN into 0. `to_f8` rounds to an 8-bit float, saturates, and keeps NaN. `exp2_flushed` may give 0
    for a subnormal result. `approximate` allows an error that rounding the result to 16 bits hides,
    as the `afn` flag does on upstream's ops.

    ```mlir
    %y = isaac.builtin gelu %x : f32 -> f32
    ```
  }];
  let arguments = (ins Isaac_Builtin:$function, ScalarOrTile<AnyFloat>:$operand,
                       UnitAttr:$approximate);
  let results = (outs ScalarOrTile<Isaac_Number>:$result);
  let assemblyFormat = [{
    $function (`approximate` $approximate^)? $operand attr-dict `:` type($operand) `->` type($result)
  }];
  let hasVerifier = 1;
}

#endif // ISAAC_OPS_TD
