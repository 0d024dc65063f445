#ifndef TARRY_KERNEL_OPS_TD
#define TARRY_KERNEL_OPS_TD

include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "mlir_dialect/dialect.td"

def Tarry_KernelOp : Tarry_Op<"kernel", [Symbol, IsolatedFromAbove, SingleBlock, NoTerminator]> {
  let summary = "A fusion's body, apart from the buffers that it runs on";
  let description = [{
    Each extent, like each stride in the body, is a constant or an argument. The extents written
    `?` are the first arguments, in order.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, DenseI64ArrayAttr:$extents,
                       DefaultValuedAttr<DenseI64ArrayAttr, "{}">:$sequential);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $sym_name custom<DimensionList>($extents) (`sequential` $sequential^)? attr-dict-with-keyword
    $region
  }];
  let hasVerifier = 1;
}

class Tarry_BodyOp<string mnemonic, list<Trait> traits = []>
    : Tarry_Op<mnemonic, traits # [ParentOneOf<["FusionOp", "KernelOp"]>]>;

// A position in a flat array: offset + sum(shifts) + sum(index * stride).
class Tarry_AddressOp<string mnemonic, list<Trait> traits = []>
    : Tarry_BodyOp<mnemonic, traits # [AttrSizedOperandSegments]> {
  dag address = (ins Variadic<I64>:$strides, DenseI64ArrayAttr:$static_strides, I64Attr:$offset,
                     Variadic<I64>:$shifts);
  string addressFormat = [{
    custom<DynamicIndexList>($strides, $static_strides) `at` $offset (`plus` $shifts^)?
  }];
  let hasVerifier = 1;
}

class Tarry_ElementOf<string element> : TypesMatchWith<
    "the element has the array's element type", "array", element,
    "::mlir::getElementTypeOrSelf($_self)">;

def Tarry_PositionOp : Tarry_AddressOp<"position", [Pure]> {
  let summary = "The position itself";
  let arguments = address;
  let results = (outs I64:$result);
  let assemblyFormat = addressFormat # "attr-dict";
}

def Tarry_LoadOp : Tarry_AddressOp<"load", [Pure, Tarry_ElementOf<"result">]> {
  let summary = "Reads an element, or gives zero where the guard is false";
  let arguments = !con((ins Tarry_Array:$array), address, (ins Optional<I1>:$guard));
  let results = (outs Tarry_Element:$result);
  let assemblyFormat = "$array " # addressFormat # "(`if` $guard^)? attr-dict `:` type($array)";
}

def Tarry_StoreOp : Tarry_AddressOp<"store", [Tarry_ElementOf<"value">]> {
  let summary = "Writes an element, or with `add` adds to it, unless the guard is false";
  let description = [{
    Stores take effect after every load of their iteration, wherever they stand in the body. One
    that does not move along the sequential axes takes effect once, after all of those iterations.
  }];
  let arguments = !con((ins Tarry_Element:$value, Tarry_Array:$array), address,
                       (ins Optional<I1>:$guard, UnitAttr:$add));
  let assemblyFormat = "(`add` $add^)? $value `to` $array " # addressFormat #
                       "(`if` $guard^)? attr-dict `:` type($array)";
}

def Tarry_AccumulateOp : Tarry_BodyOp<"accumulate", [Pure, AllTypesMatch<["value", "result"]>]> {
  let summary = "The reduction of a value over all of the sequential axes";
  let description = [{
    With `across` it runs over the *strip* instead, which is the axis just before those, for each of
    their indices. Such a result is only stored. That is how a GPU's kernel of rows sums columns.
  }];
  let arguments = (ins StrAttr:$function, Tarry_Element:$value, UnitAttr:$across);
  let results = (outs Tarry_Element:$result);
  let assemblyFormat = [{
    custom<Primitive>($function) (`across` $across^)? $value attr-dict `:` type($value)
  }];
  let extraClassDeclaration = [{
    ::tarry::graph::Op getPrimitive() { return primitive_named(getFunction()); }
  }];
  let hasVerifier = 1;
}

def Tarry_CheckOp : Tarry_BodyOp<"check"> {
  let summary = "Whether `0 <= index < bound`";
  let arguments = (ins I64:$index, I64:$bound);
  let results = (outs I1:$result);
  let assemblyFormat = "$index `below` $bound attr-dict";
}

#endif
