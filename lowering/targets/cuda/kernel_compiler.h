#pragma once

#include <memory>

#include "executable/target.h"
#include "lowering/codegen/kernel_compiler.h"

namespace tarry::lowering::cuda {

std::unique_ptr<KernelCompiler> make_kernel_compiler(const Target& target);

}  // namespace tarry::lowering::cuda
