#pragma once

#include <string>

#include "mlir_dialect/ops.h"

namespace tarry::lowering {

/// What a kernel does, for people to read: "mul x2, exp, sum".
std::string fused_ops(ir::KernelOp kernel);

/// Its symbol, which profilers show: the first few of those ops and the start of its hash, as in
/// `mul_add_tanh_1f0c4e2a`.
std::string kernel_name(ir::KernelOp kernel, llvm::StringRef hash);

}  // namespace tarry::lowering
