#pragma once

#include <string>

#include "mlir_dialect/ops.h"

namespace tarry::lowering {

/// What a kernel does, for people to read: "mul x2, exp, sum".
std::string fused_ops(ir::KernelOp kernel);

}  // namespace tarry::lowering
