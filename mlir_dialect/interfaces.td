#ifndef TARRY_INTERFACES_TD
#define TARRY_INTERFACES_TD

include "mlir/IR/Interfaces.td"

class Tarry_Interface<string name, list<Interface> bases = []> : OpInterface<name, bases> {
  let cppNamespace = "::tarry::ir";
}

def Tarry_Tied : Tarry_Interface<"TiedOpInterface"> {
  let description = "An op whose result may be an operand changed in place.";
  let methods = [
    InterfaceMethod<"The operand whose buffer the result must take over, or null.",
      "::mlir::OpOperand *", "getTiedOperand", (ins "unsigned":$result), "", "return nullptr;">,
  ];
}

def Tarry_Fusible : Tarry_Interface<"FusibleOpInterface", [Tarry_Tied]> {
  let description = [{
    A tensor op that is a scalar function of indices, so that it can be part of a fusion. Its
    accesses are stated over its own iterations, in row-major order.
  }];
  let methods = [
    InterfaceMethod<"Its iterations, and which of them must run in order.",
      "::tarry::ir::Space", "getSpace", (ins), "",
      "return {.outer = $_op.getType().getNumElements()};">,
    InterfaceMethod<"How it reads a tensor operand that is not tied, with any view folded in.",
      "::tarry::ir::Access", "getRead", (ins "unsigned":$operand), "",
      "return ::tarry::ir::access_to($_op->getOperand(operand));">,
    InterfaceMethod<"How it writes its result.",
      "::tarry::ir::Access", "getWrite", (ins), "",
      "return ::tarry::ir::access_to($_op.getResult());">,
  ];
}

def Tarry_Library : Tarry_Interface<"LibraryOpInterface", [Tarry_Tied]> {
  let description = [{
    A tensor op that becomes a `custom_call` of its own name, if one of the back end's thunks takes
    it. Otherwise it is widened or expanded.
  }];
  let methods = [
    InterfaceMethod<"The attributes of its primitive.",
      "::tarry::graph::NamedAttributes", "getCallAttributes">,
  ];
}

def Tarry_Step : Tarry_Interface<"StepOpInterface", [Tarry_Tied]> {
  let description = [{
    One launch over whole buffers. Its exact accesses are stated over one shared iteration space,
    and within an iteration every read comes before every write.
  }];
  let methods = [
    InterfaceMethod<"Every read. Taking over a tied operand is not one.",
      "::llvm::SmallVector<::tarry::ir::Access>", "getReads">,
    InterfaceMethod<"Every write to a result.",
      "::llvm::SmallVector<::tarry::ir::Access>", "getWrites", (ins "unsigned":$result)>,
    InterfaceMethod<"The tensors that a result is computed from, leftmost first.",
      "::llvm::SmallVector<::mlir::Value>", "getSources", (ins "unsigned":$result)>,
  ];
}

#endif
