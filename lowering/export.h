#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include "executable/executable.pb.h"
#include "lowering/codegen/kernel_compiler.h"

namespace tarry::lowering {

/// Writes a function's inputs, outputs and steps into `executable`, once every stage has run.
/// Launches number the kernels in the order in which they stand in the module.
void export_steps(mlir::func::FuncOp function, const KernelCompiler& kernel_compiler,
                  proto::Executable& executable);

}  // namespace tarry::lowering
