// Stands for plan.cc in a build without cuDNN's headers.

#include "runtime/cuda/cudnn/plan.h"

namespace tarry::runtime::cuda::cudnn {
namespace {

[[noreturn]] void refuse() { fail("cuda: Tarry was built without cuDNN"); }

}  // namespace

int64_t version() { return 0; }
Handle make_handle() { refuse(); }
void destroy_handle(Handle) { refuse(); }
std::unique_ptr<Plan> Plan::find(const graph::Call&, const Gpu&, std::string&) { refuse(); }
std::unique_ptr<Plan> Plan::deserialize(const std::string&, const Gpu&) { refuse(); }

}  // namespace tarry::runtime::cuda::cudnn
