#ifndef TARRY_STEP_OPS_TD
#define TARRY_STEP_OPS_TD

include "mlir/IR/SymbolInterfaces.td"
include "mlir_dialect/tensor_ops.td"

def Tarry_Runs : DeclareOpInterfaceMethods<Tarry_Step>;

def Tarry_FusionOp : Tarry_Op<"fusion",
    [Pure, IsolatedFromAbove, SingleBlock, NoTerminator, AttrSizedOperandSegments, Tarry_Ties,
     Tarry_Runs]> {
  let summary = "A loop nest that computes several tensor ops at once";
  let description = [{
    The body runs for each index of `extents`. Its arguments are the inputs, then the results; a
    tensor appears there as a flat array. `sequential` marks the axes `[first, last)` that
    accumulations run over; without it every iteration is independent.

    `ties` gives, for each of `bases`, the result that takes its buffer over.
  }];
  let arguments = (ins Variadic<Tarry_Value>:$inputs, Variadic<Tarry_Tensor>:$bases,
                       DefaultValuedAttr<DenseI64ArrayAttr, "{}">:$ties,
                       DenseI64ArrayAttr:$extents,
                       DefaultValuedAttr<DenseI64ArrayAttr, "{}">:$sequential);
  let results = (outs Variadic<Tarry_Tensor>:$outputs);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $extents (`sequential` $sequential^)? `ins` `(` ($inputs^ `:` type($inputs))? `)`
    (`into` `(` $bases^ `:` type($bases) `)` `as` $ties)? attr-dict `->` type($outputs) $region
  }];
  let hasVerifier = 1;
  let hasRegionVerifier = 1;
}

def Tarry_GemmOp : Tarry_TensorOp<"gemm", [AttrSizedOperandSegments, Tarry_Ties, Tarry_Runs]> {
  let summary = "A matrix product as a library takes it: strided operands and a dense result";
  let description = [{
    The result has the product's elements, in any shape. The first elements of `bias` are added to
    each row. With `tf32` the operands may be rounded to TensorFloat-32.
  }];
  let arguments = (ins Tarry_Tensor:$lhs, Tarry_LayoutAttr:$lhs_layout, Optional<I64>:$lhs_offset,
                       Tarry_Tensor:$rhs, Tarry_LayoutAttr:$rhs_layout, Optional<I64>:$rhs_offset,
                       Optional<Tarry_Tensor>:$base, Optional<Tarry_Tensor>:$bias, UnitAttr:$tf32);
  let assemblyFormat = [{
    (`tf32` $tf32^)? $lhs $lhs_layout (`plus` $lhs_offset^)? `,` $rhs $rhs_layout (`plus` $rhs_offset^)?
    (`into` $base^)? (`bias` $bias^)? attr-dict `:` functional-type(operands, $result)
  }];
  let hasVerifier = 1;
}

def Tarry_ConvolutionOp : Tarry_TensorOp<"convolution", [Tarry_Runs]> {
  let summary = "One tensor of a convolution from the other two, as graph/convolution.h defines it";
  let description = [{
    An operand has the elements of its sizes, in any shape. `form` is the primitive's attributes.
    It is a step where the target has a library for it, and is otherwise expanded.
  }];
  let arguments = (ins Tarry_Tensor:$first, DenseI64ArrayAttr:$first_sizes, Tarry_Tensor:$second,
                       DenseI64ArrayAttr:$second_sizes, DenseI64ArrayAttr:$form);
  let assemblyFormat = [{
    $first `as` $first_sizes `,` $second `as` $second_sizes `form` $form attr-dict
    `:` functional-type(operands, $result)
  }];
  let extraClassDeclaration = [{
    ::tarry::graph::Convolution getConvolution() {
      return ::tarry::graph::Convolution::of(getForm(), to_dims(getFirstSizes()),
                                             to_dims(getSecondSizes()), type_of(getType()).sizes);
    }
  }];
  let hasVerifier = 1;
}

def Tarry_CopyOp : Tarry_TensorOp<"copy", [AllTypesMatch<["source", "result"]>, Tarry_Runs]> {
  let summary = "The same value in another buffer";
  let arguments = (ins Tarry_Tensor:$source);
  let assemblyFormat = "$source attr-dict `:` type($source)";
}

def Tarry_CollectiveOp : Tarry_Op<"collective", [Tarry_Ties, Tarry_Runs]> {
  let summary = "Starts a collective in its operand's buffer, as graph/collective.h defines it";
  let description = [{
    The result stands for the buffer while the other ranks are at work on it, and its one use is an
    `await`. Collectives start in the order in which they are written.
  }];
  let arguments = (ins StrAttr:$function, I64Attr:$parameter, Tarry_Tensor:$base, I64:$ticket);
  let results = (outs Tarry_Tensor:$result);
  let assemblyFormat = [{
    $function `(` $parameter `)` `in` $base `ticket` $ticket attr-dict `:` type($base) `->` type($result)
  }];
  let hasVerifier = 1;
}

def Tarry_AwaitOp : Tarry_Op<"await", [AllTypesMatch<["started", "result"]>, Tarry_Ties, Tarry_Runs]> {
  let summary = "The buffer of a collective, once that has ended";
  let arguments = (ins Tarry_Tensor:$started);
  let results = (outs Tarry_Tensor:$result);
  let assemblyFormat = "$started attr-dict `:` type($started)";
  let hasVerifier = 1;
}

def Tarry_LaunchOp : Tarry_Op<"launch",
    [Pure, AttrSizedOperandSegments, DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Runs a kernel";
  let description = [{
    The kernel's arguments are `constants`, the inputs, the results, and then a status word for
    each of `checks`. A check is `[caller, bound]`, from which the error is worded. The
    slots of the results already hold `bases`.
  }];
  let arguments = (ins FlatSymbolRefAttr:$kernel, DenseI64ArrayAttr:$constants,
                       Variadic<Tarry_Value>:$inputs, Variadic<Tarry_Tensor>:$bases,
                       DefaultValuedAttr<ArrayAttr, "{}">:$checks);
  let results = (outs Variadic<Tarry_Tensor>:$outputs);
  let assemblyFormat = [{
    $kernel $constants `ins` `(` ($inputs^ `:` type($inputs))? `)`
    (`into` `(` $bases^ `:` type($bases) `)`)? (`checks` $checks^)? attr-dict `->` type($outputs)
  }];
}

#endif
