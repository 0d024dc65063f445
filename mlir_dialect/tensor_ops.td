#ifndef TARRY_TENSOR_OPS_TD
#define TARRY_TENSOR_OPS_TD

include "mlir/IR/BuiltinAttributeInterfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "mlir_dialect/dialect.td"
include "mlir_dialect/interfaces.td"

// The result is defined without memory, so any fusion that reads it makes it afresh.
def Tarry_Generated : NativeOpTrait<"Generated"> { let cppNamespace = "::tarry::ir"; }

class Tarry_TensorOp<string mnemonic, list<Trait> traits = []>
    : Tarry_Op<mnemonic, traits # [Pure]> {
  let results = (outs Tarry_Tensor:$result);
}

class Tarry_Fuses<list<string> overrides> : DeclareOpInterfaceMethods<Tarry_Fusible, overrides>;
def Tarry_Ties : DeclareOpInterfaceMethods<Tarry_Tied, ["getTiedOperand"]>;

def Tarry_Calls : DeclareOpInterfaceMethods<Tarry_Library>;

def Tarry_ConstantOp : Tarry_TensorOp<"constant",
    [ConstantLike, Tarry_Generated, AllTypesMatch<["value", "result"]>]> {
  let summary = "A literal: one number, alone or in every element";
  let arguments = (ins TypedAttrInterface:$value);
  let results = (outs Tarry_Value:$result);
  let builders = [OpBuilder<(ins "::mlir::TypedAttr":$value),
                            "build($_builder, $_state, value.getType(), value);">];
  let assemblyFormat = "attr-dict $value";
  let extraClassDeclaration = "::mlir::TypedAttr getElement();";
  let hasVerifier = 1;
  let hasFolder = 1;
}

def Tarry_SplatOp : Tarry_TensorOp<"splat", [Tarry_Generated,
    TypesMatchWith<"the scalar has the result's element type", "result", "scalar",
                   "::mlir::getElementTypeOrSelf($_self)">]> {
  let summary = "A run-time scalar in every element";
  let arguments = (ins Tarry_Element:$scalar);
  let assemblyFormat = "$scalar attr-dict `:` type($result)";
}

def Tarry_IotaOp : Tarry_TensorOp<"iota", [Tarry_Generated]> {
  let summary = "Each element's row-major position";
  let assemblyFormat = "attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def Tarry_EmptyOp : Tarry_TensorOp<"empty"> {
  let summary = "The base of updates that, between them, write every element";
  let assemblyFormat = "attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def Tarry_ViewOp : Tarry_TensorOp<"view"> {
  let summary = "`base` read through a layout, moved by a run-time offset if there is one";
  let arguments = (ins Tarry_Tensor:$base, Tarry_LayoutAttr:$layout, Optional<I64>:$offset);
  let assemblyFormat = "$base $layout (`plus` $offset^)? attr-dict `:` type($base) `->` type($result)";
  let builders = [OpBuilder<(ins "::mlir::Value":$base, "const ::tarry::graph::Layout &":$layout,
                                 CArg<"::mlir::Value", "{}">:$offset)>];
  let hasVerifier = 1;
  let hasFolder = 1;
  let hasCanonicalizer = 1;
}

def Tarry_UpdateOp : Tarry_TensorOp<"update",
    [AllTypesMatch<["base", "result"]>, Tarry_Ties, Tarry_Fuses<["getSpace", "getWrite"]>]> {
  let summary = "`base` with `values` written through a layout";
  let arguments = (ins Tarry_Tensor:$base, Tarry_Tensor:$values, Tarry_LayoutAttr:$layout,
                       Optional<I64>:$offset);
  let assemblyFormat = [{
    $base $layout (`plus` $offset^)? `with` $values attr-dict `:` type($base) `,` type($values)
  }];
  let hasVerifier = 1;
  let hasFolder = 1;
}

def Tarry_MapOp : Tarry_TensorOp<"map", [Tarry_Fusible]> {
  let summary = "An elementwise primitive: on tensors in a graph, on scalars in a kernel";
  let arguments = (ins StrAttr:$function, Variadic<Tarry_Value>:$inputs);
  let results = (outs Tarry_Value:$result);
  let assemblyFormat = [{
    custom<Primitive>($function) $inputs attr-dict `:` functional-type($inputs, $result)
  }];
  let builders = [OpBuilder<(ins "::mlir::Type":$type, "::tarry::graph::Op":$primitive,
                                 "::mlir::ValueRange":$inputs),
    "build($_builder, $_state, type, ::llvm::StringRef(::tarry::graph::info(primitive).name), inputs);">];
  let extraClassDeclaration = [{
    ::tarry::graph::Op getPrimitive() { return primitive_named(getFunction()); }
    Space getSpace() { return {.outer = type_of(getResult()).numel()}; }
  }];
  let hasVerifier = 1;
  let hasFolder = 1;
}

def Tarry_ReduceOp : Tarry_TensorOp<"reduce", [Tarry_Fuses<["getSpace"]>]> {
  let summary = "A reduction over the axes from `first` up to `last`, which stay with size one";
  let arguments = (ins StrAttr:$function, Tarry_Tensor:$input, I64Attr:$first, I64Attr:$last);
  let assemblyFormat = [{
    custom<Primitive>($function) $input `over` $first `to` $last attr-dict
    `:` type($input) `->` type($result)
  }];
  let hasVerifier = 1;
  let hasFolder = 1;
}

def Tarry_GatherOp : Tarry_TensorOp<"gather", [Tarry_Fuses<["getRead"]>]> {
  let summary = "Picks along an axis. An index out of range gives zero";
  let arguments = (ins Tarry_Tensor:$source, Tarry_Tensor:$index, I64Attr:$axis);
  let assemblyFormat = [{
    $source `[` $index `]` `along` $axis attr-dict
    `:` functional-type(operands, $result)
  }];
  let hasVerifier = 1;
}

def Tarry_ScatterOp : Tarry_TensorOp<"scatter",
    [AllTypesMatch<["base", "result"]>, Tarry_Ties, Tarry_Fuses<["getSpace", "getWrite"]>]> {
  let summary = "Writes or adds in the order of an axis. An index out of range is left out";
  let description = [{
    With `apart`, the values for each place are summed first, and their sum is added. No fusion
    does that, so it is only for a scatter that the back end runs by sorting.
  }];
  let arguments = (ins Tarry_Tensor:$base, Tarry_Tensor:$index, Tarry_Tensor:$values, I64Attr:$axis,
                       UnitAttr:$add, UnitAttr:$apart);
  let assemblyFormat = [{
    (`add` $add^)? (`apart` $apart^)? $base `[` $index `]` `along` $axis `with` $values attr-dict
    `:` type($base) `,` type($index) `,` type($values)
  }];
  let hasVerifier = 1;
}

def Tarry_SortOp : Tarry_TensorOp<"sort", [Tarry_Calls]> {
  let summary = "The positions of the keys in order, as graph/sort.h defines them";
  let arguments = (ins Tarry_Tensor:$keys, I64Attr:$axis, UnitAttr:$descending);
  let assemblyFormat = [{
    (`descending` $descending^)? $keys `along` $axis attr-dict `:` type($keys) `->` type($result)
  }];
  let hasVerifier = 1;
}

def Tarry_ScanOp : Tarry_TensorOp<"scan", [Tarry_Calls]> {
  let summary = "Running results along an axis, as graph/scan.h defines them";
  let arguments = (ins StrAttr:$combiner, Tarry_Tensor:$terms, Optional<Tarry_Tensor>:$starts,
                       I64Attr:$axis);
  let assemblyFormat = [{
    custom<Primitive>($combiner) $terms (`from` $starts^)? `along` $axis attr-dict
    `:` functional-type(operands, $result)
  }];
  let hasVerifier = 1;
}

def Tarry_ConvolutionOp : Tarry_TensorOp<"convolution", [Tarry_Calls]> {
  let summary = "One tensor of a convolution from the other two, as graph/convolution.h defines it";
  let arguments = (ins Tarry_Tensor:$first, Tarry_Tensor:$second, DictionaryAttr:$options);
  let assemblyFormat = [{
    $first `,` $second `with` $options attr-dict `:` functional-type(operands, $result)
  }];
  let extraClassDeclaration = "::tarry::graph::Convolution getConvolution();";
  let hasVerifier = 1;
}

def Tarry_AttentionOp : Tarry_Op<"attention", [Pure, Tarry_Calls]> {
  let summary = "Attention or its gradients, as graph/attention.h defines them";
  let arguments = (ins Variadic<Tarry_Tensor>:$inputs, UnitAttr:$causal, UnitAttr:$drops,
                       UnitAttr:$tf32, UnitAttr:$backward);
  let results = (outs Variadic<Tarry_Tensor>:$outputs);
  let assemblyFormat = "$inputs attr-dict `:` functional-type($inputs, $outputs)";
  let hasVerifier = 1;
}

def Tarry_MatmulOp : Tarry_TensorOp<"matmul", [Tarry_Ties, Tarry_Calls]> {
  let summary = "`lhs` times `rhs`, added to `base` in place if there is one";
  let description = [{
    16-bit floats are summed in float32, and the result has that dtype or is rounded to theirs.
  }];
  let arguments = (ins Tarry_Tensor:$lhs, Tarry_Tensor:$rhs, Optional<Tarry_Tensor>:$base,
                       UnitAttr:$tf32);
  let assemblyFormat = [{
    (`tf32` $tf32^)? $lhs `,` $rhs (`into` $base^)? attr-dict `:` functional-type(operands, $result)
  }];
  let hasVerifier = 1;
}

#endif
