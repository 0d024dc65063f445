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

def Tarry_CustomCallOp : Tarry_Op<"custom_call",
    [Pure, AttrSizedOperandSegments, Tarry_Ties, Tarry_Runs]> {
  let summary = "A call that one of the back end's thunks runs, or a custom kernel of its own";
  let description = [{
    graph/call.h says what a callee's name and options mean. Each input is read through its layout,
    and those that `moving` numbers are moved by the run-time `offsets`. The first results take over
    the buffers of `bases`. A result is dense in its own shape, unless `result_layouts` says how
    the callee sees it.

    A workspace is no operand. Its size depends on the library's version, so the thunk states it
    when the executable is loaded.
  }];
  let arguments = (ins StrAttr:$callee, Variadic<Tarry_Tensor>:$inputs, Tarry_Layouts:$layouts,
                       Variadic<I64>:$offsets, DenseI64ArrayAttr:$moving,
                       Variadic<Tarry_Tensor>:$bases, OptionalAttr<DictionaryAttr>:$options,
                       OptionalAttr<Tarry_Layouts>:$result_layouts);
  let results = (outs Variadic<Tarry_Tensor>:$outputs);
  let assemblyFormat = [{
    $callee custom<StridedInputs>($inputs, $layouts, $offsets, $moving) (`into` $bases^)?
    (`as` $result_layouts^)? (`with` $options^)? attr-dict `:` functional-type(operands, results)
  }];
  let builders = [OpBuilder<(ins "::mlir::TypeRange":$types, "const ::tarry::graph::Call &":$call,
                                 "::llvm::ArrayRef<::tarry::ir::Access>":$inputs,
                                 "::mlir::ValueRange":$bases)>];
  let extraClassDeclaration = [{
    ::llvm::SmallVector<Access> getInputAccesses();
    ::tarry::graph::Layout getResultLayout(unsigned result);
    ::tarry::graph::Call getCall();
  }];
  let hasVerifier = 1;
}

def Tarry_CopyOp : Tarry_TensorOp<"copy", [AllTypesMatch<["source", "result"]>, Tarry_Runs]> {
  let summary = "The same value in another buffer";
  let arguments = (ins Tarry_Tensor:$source);
  let assemblyFormat = "$source attr-dict `:` type($source)";
}

def Tarry_CollectiveOp : Tarry_Op<"collective", [Tarry_Ties, Tarry_Runs]> {
  let summary = "Starts a collective, as graph/collective.h defines it";
  let description = [{
    `held` is the operand's buffer while the other ranks are at work on it, and `received` is the
    result's, unless it works in place. Their one use is an `await`, so nothing else touches them
    meanwhile. Collectives start in the order in which they are written.
  }];
  let arguments = (ins StrAttr:$function, I64Attr:$parameter, Tarry_Tensor:$base, I64:$tag,
                       DefaultValuedAttr<I64Attr, "0">:$ranks);
  let results = (outs Tarry_Tensor:$held, Optional<Tarry_Tensor>:$received);
  let assemblyFormat = [{
    $function `(` $parameter `)` `in` $base `tag` $tag attr-dict
    `:` type($base) `->` type($held) (`,` type($received)^)?
  }];
  let extraClassDeclaration = [{
    ::tarry::graph::Collective getForm();
    ::mlir::Value getOutcome() { return getOperation()->getResults().back(); }
  }];
  let hasVerifier = 1;
}

def Tarry_AwaitOp : Tarry_Op<"await", [AllTypesMatch<["started", "result"]>, Tarry_Ties, Tarry_Runs]> {
  let summary = "The result of a collective, once that has ended. `sent` lives until then";
  let arguments = (ins Tarry_Tensor:$started, Optional<Tarry_Tensor>:$sent);
  let results = (outs Tarry_Tensor:$result);
  let assemblyFormat = "$started (`after` $sent^)? attr-dict `:` type($started) (`,` type($sent)^)?";
  let hasVerifier = 1;
}

def Tarry_LaunchOp : Tarry_Op<"launch",
    [Pure, AttrSizedOperandSegments, DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Runs a kernel";
  let description = [{
    The kernel's arguments are `constants`, the inputs, and then the results, whose slots already
    hold `bases`.
  }];
  let arguments = (ins FlatSymbolRefAttr:$kernel, DenseI64ArrayAttr:$constants,
                       Variadic<Tarry_Value>:$inputs, Variadic<Tarry_Tensor>:$bases);
  let results = (outs Variadic<Tarry_Tensor>:$outputs);
  let assemblyFormat = [{
    $kernel $constants `ins` `(` ($inputs^ `:` type($inputs))? `)`
    (`into` `(` $bases^ `:` type($bases) `)`)? attr-dict `->` type($outputs)
  }];
}

#endif
