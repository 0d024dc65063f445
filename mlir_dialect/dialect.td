#ifndef TARRY_DIALECT_TD
#define TARRY_DIALECT_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"

def Tarry_Dialect : Dialect {
  let name = "tarry";
  let cppNamespace = "::tarry::ir";
  let summary = "One training step, from its graph to its kernels";
  let description = [{
    A graph is one `func.func`. It starts as *tensor ops*, which mirror the primitives. Fusion
    turns them into *steps*, each of which is one launch over whole buffers. The body of a fusion,
    and of the kernel made from it, is a scalar function of indices in *kernel ops*.

    Every tensor is dense and row-major, so a buffer is a flat array and its shape is only a way of
    counting. All indexing is by `#tarry.layout`, or by the strides of a load or a store.
  }];
  let useDefaultAttributePrinterParser = 1;
  let hasConstantMaterializer = 1;
  let hasOperationAttrVerify = 1;
  let hasRegionArgAttrVerify = 1;
  let hasRegionResultAttrVerify = 1;
}

class Tarry_Op<string mnemonic, list<Trait> traits = []> : Op<Tarry_Dialect, mnemonic, traits>;

def Tarry_Element : Type<CPred<"::tarry::ir::dtype_of($_self).has_value()">, "a Tarry dtype">;

def Tarry_Tensor : Type<CPred<"::tarry::ir::is_tensor($_self)">,
                        "a static, non-empty tensor of a Tarry dtype", "::mlir::RankedTensorType">;

def Tarry_Value : AnyTypeOf<[Tarry_Tensor, Tarry_Element]>;

// Memory as a kernel sees it. Its length is unknown, so one kernel serves many sizes.
def Tarry_Array : Type<CPred<"::tarry::ir::is_array($_self)">,
                       "a flat array of a Tarry dtype", "::mlir::RankedTensorType">;

def Tarry_LayoutAttr : AttrDef<Tarry_Dialect, "Layout"> {
  let mnemonic = "layout";
  let summary = "Sizes, strides and an offset over a flat array";
  let parameters = (ins "::mlir::DenseI64ArrayAttr":$sizes, "::mlir::DenseI64ArrayAttr":$strides,
                        "int64_t":$offset);
  let assemblyFormat = "`<` $sizes `by` $strides `at` $offset `>`";
  let builders = [AttrBuilder<(ins "const ::tarry::graph::Layout &":$layout)>];
  let genVerifyDecl = 1;
  let extraClassDeclaration = "::tarry::graph::Layout getValue() const;";
}

def Tarry_Layouts : TypedArrayAttrBase<Tarry_LayoutAttr, "an array of layouts">;

def Tarry_Pool : I32Enum<"Pool", "Where a buffer comes from", [
    I32EnumCase<"Input", 0, "input">,
    I32EnumCase<"Output", 1, "output">,
    I32EnumCase<"Arena", 2, "arena">]> {
  let cppNamespace = Tarry_Dialect.cppNamespace;
}

def Tarry_SlotAttr : AttrDef<Tarry_Dialect, "Slot"> {
  let mnemonic = "slot";
  let summary = "A value's place: an input's buffer, an output's own, or a byte offset in the arena";
  let description = [{ A temporary may lie `at` some byte of an output that is not yet written. }];
  let parameters = (ins EnumParameter<Tarry_Pool>:$pool, "int64_t":$index,
                        DefaultValuedParameter<"int64_t", "0">:$at);
  let assemblyFormat = "`<` $pool $index (`at` $at^)? `>`";
  let extraClassDeclaration = [{
    std::pair<Pool, int64_t> getBuffer() const {
      return {getPool(), getPool() == Pool::Arena ? 0 : getIndex()};
    }
    /// The first byte, in that buffer.
    int64_t getStart() const { return getAt() + (getPool() == Pool::Arena ? getIndex() : 0); }
  }];
}

def Tarry_TilingAttr : AttrDef<Tarry_Dialect, "Tiling"> {
  let mnemonic = "tiling";
  let summary = "How a loop nest maps to the threads of a GPU";
  let description = [{
    - `axis`: neighbouring threads differ along it.
    - `lanes`: each thread takes that many of its indices, in one aligned access.
    - `group`: the threads that share the sequential iterations of one result.
    - `rounds`: each of them has at most that many, unrolled. With 0 it loops.
    - `across`: an axis that loads run along, and that is tiled against `axis`. -1 for none.
    - `index_bits`: the width of indices and positions.
    - `threads`: how many a block has.
    - `staged`: the bytes of shared memory in which a block keeps its row between sweeps.
  }];
  let parameters = (ins "int64_t":$axis, DefaultValuedParameter<"int64_t", "1">:$lanes,
                        DefaultValuedParameter<"int64_t", "1">:$group,
                        DefaultValuedParameter<"int64_t", "0">:$rounds,
                        DefaultValuedParameter<"int64_t", "-1">:$across,
                        DefaultValuedParameter<"int64_t", "32">:$index_bits,
                        DefaultValuedParameter<"int64_t", "256">:$threads,
                        DefaultValuedParameter<"int64_t", "0">:$staged);
  let skipDefaultBuilders = 1;
  let builders = [AttrBuilder<(ins "int64_t":$axis, "int64_t":$lanes, "int64_t":$group,
                                   "int64_t":$rounds, "int64_t":$across,
                                   "int64_t":$index_bits, CArg<"int64_t", "256">:$threads,
                                   CArg<"int64_t", "0">:$staged), [{
    return $_get($_ctxt, axis, lanes, group, rounds, across, index_bits, threads, staged);
  }]>];
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
  let extraClassDeclaration = "bool transposes() const { return getAcross() >= 0; }";
}

def Tarry_Verdict : I32Enum<"Verdict", "What became of an input's buffer", [
    // Donated to the next value of its own storage.
    I32EnumCase<"DonatedToItself", 0, "donated_to_itself">,
    // Donated to an output that is computed from it.
    I32EnumCase<"DonatedByDataFlow", 1, "donated_by_data_flow">,
    // Donated to an unrelated output of its size.
    I32EnumCase<"DonatedBySize", 2, "donated_by_size">,
    // Something outside the graph can still reach it.
    I32EnumCase<"StillReachable", 3, "still_reachable">,
    I32EnumCase<"DonationOff", 4, "donation_off">,
    // Every output has another size or already has a donor.
    I32EnumCase<"NoOutputLeft", 5, "no_output_left">,
    // An output of its size is left, but is written while the input is still needed.
    I32EnumCase<"WouldNeedCopy", 6, "would_need_copy">]> {
  let cppNamespace = Tarry_Dialect.cppNamespace;
}

def Tarry_VerdictAttr : EnumAttr<Tarry_Dialect, Tarry_Verdict, "verdict"> {
  let assemblyFormat = "`<` $value `>`";
}

#endif
