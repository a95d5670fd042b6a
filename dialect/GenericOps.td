// Kernels as the source gives them, before their types and extents are known.

#ifndef ISAAC_GENERICOPS_TD
#define ISAAC_GENERICOPS_TD

include "dialect/Dialect.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpAsmInterface.td"
include "mlir/IR/SymbolInterfaces.td"

// An enum whose cases print as their names in lower case.
class Isaac_WordEnum<string name, string summary, list<string> words>
    : I32EnumAttr<name, summary, !foreach(i, !range(words),
                                          I32EnumAttrCase<words[i], i, !tolower(words[i])>)> {
  let cppNamespace = "::mlir::isaac";
}

// Operators come first. From `Where` on, the source calls each by this name.
def Isaac_Function : Isaac_WordEnum<"Function", "an operator or a function", [
    "Add", "Sub", "Mul", "Div", "FloorDiv", "Mod", "Pow", "Lt", "Le", "Gt", "Ge", "Eq", "Ne", "And",
    "Or", "BitAnd", "BitOr", "BitXor", "Shl", "Shr", "Neg", "Not",
    "Where", "Pad", "Max", "Min", "Checked", "Random", "Atan2", "Complex",
    "Abs", "Sqrt", "Rsqrt", "Exp", "Exp2",
    "Expm1", "Log", "Log2", "Log1p", "Sin", "Cos", "Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh",
    "Tanh", "Erf", "Floor", "Ceil", "Round", "IsNan", "Sigmoid", "Relu", "Gelu", "Silu", "Real",
    "Imag", "Conj", "Tf32"]>;

def Isaac_Reduction : Isaac_WordEnum<"Reduction", "a reduction", [
    "Sum", "Prod", "Mean", "Max", "Min", "Any", "All", "ArgMax", "ArgMin", "LogSumExp", "Top",
    "ArgTop"]>;

def Isaac_Update : Isaac_WordEnum<"Update", "what a scatter does to an element", ["Assign", "Add"]>;

def Isaac_ParameterRole : Isaac_WordEnum<"ParameterRole", "what a parameter is for", [
    "Input", "InOut", "Scalar", "Output"]>;

// Every value has the type `none`, which the syntax leaves out.
class Isaac_GenericOp<string mnemonic, list<Trait> traits = []>
    : Isaac_Op<"generic." # mnemonic, traits> {
  let results = (outs NoneType:$result);
  let hasVerifier = 1;
}

def Isaac_Literal : AnyAttrOf<[BoolAttr, I64Attr, F64Attr]>;

def Isaac_GenericKernelOp : Isaac_GenericOp<"kernel", [
    Symbol, IsolatedFromAbove, SingleBlock, NoRegionArguments, NoTerminator]> {
  let summary = "A kernel for any element types and extents";
  let description = [{
    `isaac-specialize` binds it to a problem, and makes an `isaac.kernel` of it.

    ```mlir
    isaac.generic.kernel @total<["T"]> {
      %n = isaac.generic.symbol "N"
      %x = isaac.generic.parameter input "x" : "T"[%n]
      %y = isaac.generic.parameter output "y" : "T"[]
      %0 = isaac.generic.define "y" into %y () {
        %sum = isaac.generic.reduce sum (%i < %n) {
          %term = isaac.generic.read %x[%i]
          isaac.generic.yield %term
        }
        isaac.generic.yield %sum
      }
    }
    ```
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, OptionalAttr<StrArrayAttr>:$typeVariables);
  let results = (outs);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$sym_name (`<` $typeVariables^ `>`)? attr-dict-with-keyword $region";
  let extraClassDeclaration = [{
    /// The place of `name` among the type variables.
    std::optional<unsigned> findTypeVariable(StringRef name);
  }];
  let hasVerifier = 0;
  let hasRegionVerifier = 1;
}

def Isaac_GenericSymbolOp : Isaac_GenericOp<"symbol", [
    HasParent<"GenericKernelOp">, DeclareOpInterfaceMethods<OpAsmOpInterface, ["getAsmResultNames"]>]> {
  let summary = "A named extent, or a `const` with its place in the parameter list";
  let description = [{
    ```mlir
    %stride = isaac.generic.symbol "stride" const 2 default 1
    ```
  }];
  let arguments = (ins StrAttr:$name, OptionalAttr<I32Attr>:$position,
                       OptionalAttr<I64Attr>:$defaultValue);
  let assemblyFormat = "$name (`const` $position^)? (`default` $defaultValue^)? attr-dict";
}

def Isaac_GenericParameterOp : Isaac_GenericOp<"parameter", [
    HasParent<"GenericKernelOp">, AttrSizedOperandSegments,
    DeclareOpInterfaceMethods<OpAsmOpInterface, ["getAsmResultNames"]>]> {
  let summary = "A tensor or a scalar parameter";
  let description = [{
    ```mlir
    %eps = isaac.generic.parameter scalar "eps" : "f32"[] default %tiny
    ```
  }];
  let arguments = (ins Isaac_ParameterRole:$role, StrAttr:$name, StrAttr:$elementType,
                       Variadic<NoneType>:$extents, Optional<NoneType>:$defaultValue);
  let assemblyFormat = [{
    $role $name `:` $elementType `` `[` $extents `]` (`default` $defaultValue^)? attr-dict
  }];
  let extraClassDeclaration = [{
    bool isWritten() {
      return getRole() == ParameterRole::InOut || getRole() == ParameterRole::Output;
    }
  }];
}

def Isaac_GenericRequireOp : Isaac_GenericOp<"require", [HasParent<"GenericKernelOp">]> {
  let summary = "A condition on extents and consts";
  let description = [{
    The text is the condition as it was written or, after `because`, why the kernel implies it.

    ```mlir
    isaac.generic.require %even "N % 2 == 0"
    ```
  }];
  let arguments = (ins NoneType:$condition, UnitAttr:$implied, StrAttr:$text);
  let results = (outs);
  let assemblyFormat = "$condition (`because` $implied^)? $text attr-dict";
  let hasVerifier = 0;
}

def Isaac_GenericDefineOp : Isaac_GenericOp<"define", [
    HasParent<"GenericKernelOp">, SingleBlock, AttrSizedOperandSegments,
    DeclareOpInterfaceMethods<OpAsmOpInterface, ["getAsmResultNames"]>]> {
  let summary = "A statement: a `let`, or an assignment `into` a parameter";
  let description = "The result is the tensor that later statements read.";
  let arguments = (ins StrAttr:$name, Optional<NoneType>:$target, Variadic<NoneType>:$extents);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $name (`into` $target^)? custom<GenericScope>($extents, $region) attr-dict
  }];
  let extraClassDeclaration = "Value getElement() { return getBody()->back().getOperand(0); }";
  let hasVerifier = 0;
  let hasRegionVerifier = 1;
}

def Isaac_GenericScatterOp : Isaac_GenericOp<"scatter", [
    HasParent<"GenericKernelOp">, SingleBlock, AttrSizedOperandSegments,
    DeclareOpInterfaceMethods<OpAsmOpInterface, ["getAsmResultNames"]>]> {
  let summary = "A statement whose points each name the element that they assign or add to";
  let description = [{
    The result is a tensor of that `shape`. It starts as the old values of an inout target, and else
    as zeros. A point is left out where its filter fails or its element lies outside, and its value
    counts only elsewhere. Only an inout can be assigned to, and the last point wins.

    ```mlir
    %0 = isaac.generic.scatter add "y" into %y [%v] (%i < %n) {
      %key = isaac.generic.read %at[%i]
      isaac.generic.yield %one at [%key]
    }
    ```
  }];
  let arguments = (ins Isaac_Update:$update, StrAttr:$name, Optional<NoneType>:$target,
                       Variadic<NoneType>:$shape, Variadic<NoneType>:$extents);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $update $name (`into` $target^)? ` ` `[` $shape `]` custom<GenericScope>($extents, $region)
    attr-dict
  }];
  let extraClassDeclaration = [{
    Value getElement() { return getBody()->back().getOperand(0); }
    /// Null if there is none.
    Value getFilter();
    OperandRange getSubscripts();
    /// Whether the target is an inout.
    bool keepsOldValues();
  }];
  let hasVerifier = 0;
  let hasRegionVerifier = 1;
}

def Isaac_GenericBindOp : Isaac_GenericOp<"bind", [HasParent<"GenericKernelOp">]> {
  let summary = "The type of a tensor that was passed to an inlined kernel";
  let description = [{
    If `elementType` names no type yet, later ops may use it for the tensor's. Otherwise the tensor
    must have that type or, if it is a statement's result, the type that it is computed in.

    ```mlir
    isaac.generic.bind "softmax.T" to %z as "'x' of 'softmax'"
    ```
  }];
  let arguments = (ins StrAttr:$elementType, NoneType:$tensor, StrAttr:$text);
  let results = (outs);
  let assemblyFormat = "$elementType `to` $tensor `as` $text attr-dict";
}

def Isaac_GenericReduceOp : Isaac_GenericOp<"reduce", [SingleBlock, AttrSizedOperandSegments]> {
  let summary = "A reduction of the terms that its region yields";
  let description = "`top` and `argtop` also take the rank of the term that they pick.";
  let arguments = (ins Isaac_Reduction:$kind, Variadic<NoneType>:$extents,
                       Optional<NoneType>:$rank);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$kind (`rank` $rank^)? custom<GenericScope>($extents, $region) attr-dict";
  let extraClassDeclaration = [{
    Value getTerm();
    /// Null if there is none.
    Value getFilter();
    bool givesIndex() {
      return llvm::is_contained({Reduction::ArgMax, Reduction::ArgMin, Reduction::ArgTop}, getKind());
    }
  }];
  let hasVerifier = 0;
  let hasRegionVerifier = 1;
}

def Isaac_GenericYieldOp : Isaac_GenericOp<"yield", [
    Terminator, AttrSizedOperandSegments,
    ParentOneOf<["GenericDefineOp", "GenericScatterOp", "GenericReduceOp"]>]> {
  let summary = "Gives a statement's element, a reduction's term or a scatter's point";
  let arguments = (ins NoneType:$value, Optional<NoneType>:$filter, Variadic<NoneType>:$subscripts);
  let results = (outs);
  let builders = [OpBuilder<(ins "Value":$value, CArg<"Value", "{}">:$filter), [{
    build($_builder, $_state, value, filter, ValueRange());
  }]>];
  let assemblyFormat = "$value (`at` ` ` `[` $subscripts^ `]`)? (`if` $filter^)? attr-dict";
}

def Isaac_GenericLiteralOp : Isaac_GenericOp<"literal"> {
  let summary = "`true`, `false`, or a number that takes the type of what it meets";
  let arguments = (ins Isaac_Literal:$value);
  let assemblyFormat = "$value attr-dict";
  let hasVerifier = 0;
}

def Isaac_GenericApplyOp : Isaac_GenericOp<"apply"> {
  let summary = "An operator or a built-in function";
  let description = [{
    An operand counts only where the language evaluates it: a read that feeds one arm of `where`
    need be in bounds only where that arm is chosen.

    ```mlir
    %y = isaac.generic.apply where(%inside, %x, %zero)
    ```
  }];
  let arguments = (ins Isaac_Function:$function, Variadic<NoneType>:$arguments);
  let assemblyFormat = "$function `(` $arguments `)` attr-dict";
}

def Isaac_GenericCastOp : Isaac_GenericOp<"cast"> {
  let summary = "A cast to an element type or a type variable";
  let arguments = (ins NoneType:$operand, StrAttr:$elementType);
  let assemblyFormat = "$operand `to` $elementType attr-dict";
  let hasVerifier = 0;
}

class Isaac_GenericBitsOp<string mnemonic> : Isaac_GenericOp<mnemonic> {
  let description = "The format is a real type, a type variable, `f4e2m1` or `f8e8m0`.";
  let arguments = (ins NoneType:$operand, StrAttr:$format);
  let assemblyFormat = "$format `,` $operand attr-dict";
  let hasVerifier = 0;
}

def Isaac_GenericFromBitsOp : Isaac_GenericBitsOp<"from_bits"> {
  let summary = "The number whose encoding is the low bits of an integer";
}

def Isaac_GenericToBitsOp : Isaac_GenericBitsOp<"to_bits"> {
  let summary = "The encoding of a number, once it is rounded to the format";
}

def Isaac_GenericReadOp : Isaac_GenericOp<"read"> {
  let summary = "An element of a tensor parameter or of a statement's result";
  let arguments = (ins NoneType:$tensor, Variadic<NoneType>:$subscripts);
  let assemblyFormat = "$tensor `[` $subscripts `]` attr-dict";
}

#endif // ISAAC_GENERICOPS_TD
