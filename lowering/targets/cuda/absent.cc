// Stands for kernel_compiler.cc in a build without the CUDA Toolkit.

#include "graph/fail.h"
#include "lowering/targets/cuda/kernel_compiler.h"

namespace tarry::lowering::cuda {

std::unique_ptr<KernelCompiler> make_kernel_compiler(const Target& target) {
  fail("compile: {} needs a build of Tarry with the CUDA Toolkit", target.processor);
}

}  // namespace tarry::lowering::cuda
