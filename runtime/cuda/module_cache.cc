#include "runtime/cuda/module_cache.h"

#include "executable/gpu_abi.h"

namespace tarry::runtime::cuda {

std::shared_ptr<const LoadedKernel> ModuleCache::load(const proto::Executable::Kernel& kernel) {
  if (auto shared = loaded_[kernel.hash()].lock()) return shared;

  auto loaded = std::make_shared<LoadedKernel>();
  CUmodule module = nullptr;
  driver().cuModuleLoadData(&module, kernel.code().data());
  loaded->module = context_.own(module, driver().cuModuleUnload);
  driver().cuModuleGetFunction(&loaded->function, module, kernel.name().c_str());
  loaded->block_threads = kernel.block_threads() > 0 ? kernel.block_threads() : gpu::kBlockThreads;
  loaded->shared_bytes = kernel.shared_bytes();
  if (kernel.shared_bytes() > 0) {
    driver().cuFuncSetAttribute(loaded->function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                kernel.shared_bytes());
  }
  loaded->resident_blocks =
      std::max<int64_t>(context_.resident_threads() / loaded->block_threads, 1);
  loaded_[kernel.hash()] = loaded;

  if (loaded_.size() > next_sweep_) {
    std::erase_if(loaded_, [](const auto& entry) { return entry.second.expired(); });
    next_sweep_ = 2 * loaded_.size();
  }
  return loaded;
}

}  // namespace tarry::runtime::cuda
