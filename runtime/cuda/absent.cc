// Stands for this folder in a build without the CUDA Toolkit.

#include "graph/fail.h"
#include "runtime/cuda/cuda_device.h"
#include "runtime/cuda/survey.h"

namespace tarry::runtime::cuda {
namespace {

[[noreturn]] void refuse(int index) {
  fail("cuda:{} is not available: Tarry was built without the CUDA Toolkit", index);
}

}  // namespace

Survey survey() { return {.missing = {"Tarry was built without the CUDA Toolkit"}}; }
Target target_for(std::string processor) { return Target::cuda(std::move(processor)); }
bool has_thunk(const Target&, const graph::Call&) { return false; }
int64_t expected_workspace(const Target&, const graph::Call&) { return 0; }
bool has_assembler() { return false; }

int device_count() { return 0; }
void check_usable(int index) { refuse(index); }
std::unique_ptr<Device> make_device(int index, bool) { refuse(index); }

}  // namespace tarry::runtime::cuda
