#include <algorithm>
#include <cstring>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <cuda.h>

#include "tests/simulator/driver/api/call.h"
#include "tests/simulator/driver/archive.h"
#include "tests/simulator/ptx/decoder.h"
#include "tests/simulator/ptx/parser.h"

namespace simulator {
namespace {

/// Decodes a module's source into it. Only a cubin says what resources a kernel takes.
void add_kernels(Driver& driver, Module& module, const ptx::ModuleSyntax& syntax,
                 const std::optional<Cubin>& cubin) {
  uint64_t data_address = 0;
  if (const std::vector<std::byte> data = ptx::module_data(syntax); !data.empty()) {
    Allocation* allocation = driver.memory.allocate(module.device, data.size());
    data_address = pointee(allocation).address;
    module.data.push_back(allocation);
    std::ranges::copy(data, driver.memory.bytes(data_address, data.size()).begin());
  }
  for (ptx::Kernel& decoded : ptx::decode(syntax, data_address)) {
    const auto kernel = std::make_shared<const ptx::Kernel>(std::move(decoded));
    module.functions[kernel->name] = driver.functions.add(
        {.device = module.device,
         .kernel = kernel,
         .resources = cubin ? cubin->resources(kernel->name) : KernelResources(),
         .max_dynamic_shared_bytes =
             kDefaultSharedBytes - static_cast<int>(kernel->static_shared_bytes)});
  }
}

CUresult load(Driver& driver, const char* image, CUmodule& handle) {
  const int sm = driver.settings.sm;
  Module module{.device = driver.current_context().device};
  std::optional<Cubin> cubin;
  if (Cubin::is_cubin(image)) {
    cubin.emplace(image);
    // Machine code runs on its own architecture, and on later ones of the same major version.
    if (cubin->sm() / 10 != sm / 10 || cubin->sm() > sm) return CUDA_ERROR_NO_BINARY_FOR_GPU;
    const auto linked = Archive::of_ptx().find(cubin->hash());
    if (!linked) {
      violate(Fault::kMisuse, CUDA_ERROR_INVALID_IMAGE,
              "the cubin's PTX is unknown: it was not made under this simulator's "
              "SIMULATED_GPU_PTX_DIR");
    }
    module.source = *linked;
  } else if (std::strstr(image, ".target") != nullptr) {
    module.source = image;
  } else {
    return CUDA_ERROR_INVALID_IMAGE;
  }

  const ptx::ModuleSyntax syntax = ptx::parse(module.source);
  if (syntax.target > sm) return CUDA_ERROR_INVALID_PTX;
  add_kernels(driver, module, syntax, cubin);
  handle = driver.modules.add(std::move(module));
  return CUDA_SUCCESS;
}

/// The most threads that a block has registers for. A warp gets them in lots of 256, from one of
/// the four quarters of the register file.
int threads_by_registers(const Function& function) {
  constexpr int kLot = 256;
  constexpr int kQuarters = 4;
  constexpr int kWarp = ptx::kWarpSize;
  const int lots = std::max(1, ((function.resources.registers * kWarp) + kLot - 1) / kLot);
  return kRegistersPerBlock / kQuarters / (lots * kLot) * kQuarters * kWarp;
}

int max_block_threads(const Function& function) {
  const uint64_t declared = function.kernel->max_threads.value_or(kMaxBlockThreads);
  return std::min({kMaxBlockThreads, static_cast<int>(declared), threads_by_registers(function)});
}

int attribute_value(const Driver& driver, const Function& function,
                    CUfunction_attribute attribute) {
  switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
      return max_block_threads(function);
    case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES:
      return static_cast<int>(function.kernel->static_shared_bytes);
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
      return function.max_dynamic_shared_bytes;
    case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES:
      return function.resources.local_bytes;
    case CU_FUNC_ATTRIBUTE_NUM_REGS:
      return function.resources.registers;
    case CU_FUNC_ATTRIBUTE_BINARY_VERSION:
      return driver.settings.sm;
    default:
      violate(Fault::kMisuse, "attribute {} is not simulated", static_cast<int>(attribute));
  }
}

void check_limits(const Function& function, const ptx::Launch& launch) {
  const ptx::Kernel& kernel = *function.kernel;
  const auto [grid, block] = std::pair(launch.grid, launch.block);
  if (grid.volume() == 0 || grid.x > kMaxGridWidth || std::max(grid.y, grid.z) > kMaxGridHeight) {
    violate(Fault::kLaunchLimit, "kernel {}: no grid can be {} x {} x {}", kernel.name, grid.x,
            grid.y, grid.z);
  }
  if (block.volume() == 0 || block.z > kMaxBlockDepth ||
      block.volume() > kernel.max_threads.value_or(kMaxBlockThreads) ||
      block != kernel.required_block.value_or(block)) {
    violate(Fault::kLaunchLimit, "kernel {}: its block cannot be {} x {} x {}", kernel.name,
            block.x, block.y, block.z);
  }
  if (std::cmp_greater(block.volume(), max_block_threads(function))) {
    violate(Fault::kLaunchLimit, CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES,
            "kernel {}: {} threads with {} registers each do not fit in a block", kernel.name,
            block.volume(), function.resources.registers);
  }
  if (std::cmp_greater(launch.dynamic_shared_bytes, function.max_dynamic_shared_bytes)) {
    violate(Fault::kLaunchLimit, "kernel {}: {} bytes of dynamic shared memory, but it may have {}",
            kernel.name, launch.dynamic_shared_bytes, function.max_dynamic_shared_bytes);
  }
}

/// The arguments from the `extra` list of a launch, where they come already packed.
std::vector<std::byte> packed_arguments(const ptx::Kernel& kernel, void** extra) {
  const std::byte* buffer = nullptr;
  size_t size = 0;
  for (; extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER) buffer = static_cast<std::byte*>(extra[1]);
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE) size = pointee(static_cast<size_t*>(extra[1]));
  }
  if (buffer == nullptr || size != kernel.parameter_bytes) {
    violate(Fault::kMisuse, "kernel {}: it takes {} bytes of arguments, not {}", kernel.name,
            kernel.parameter_bytes, size);
  }
  return {buffer, buffer + size};
}

std::vector<std::byte> copy_arguments(const ptx::Kernel& kernel, void** arguments, void** extra) {
  if (extra != nullptr) {
    if (arguments != nullptr) violate(Fault::kMisuse, "the arguments are given in both ways");
    return packed_arguments(kernel, extra);
  }
  std::vector<std::byte> bytes(kernel.parameter_bytes);
  for (const ptx::Parameter& parameter : kernel.parameters) {
    const std::byte& argument = pointee(static_cast<const std::byte*>(pointee(arguments++)));
    std::memcpy(&bytes[parameter.offset], &argument, parameter.bytes);
  }
  return bytes;
}

}  // namespace

extern "C" {

CUresult cuModuleLoadData(CUmodule* handle, const void* image) {
  return call("cuModuleLoadData", Needs::kNoCapture, [&](Driver& driver) {
    return load(driver, &pointee(static_cast<const char*>(image)), pointee(handle));
  });
}

CUresult cuModuleUnload(CUmodule handle) {
  return call("cuModuleUnload", Needs::kNoCapture, [&](Driver& driver) {
    const Module& module = driver.modules.at(handle);
    driver.check_current(module.device, "module");
    for (const auto& [name, function] : module.functions) driver.functions.remove(function);
    for (Allocation* allocation : module.data) driver.memory.free(*allocation);
    driver.modules.remove(handle);
  });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule handle, const char* name) {
  return call("cuModuleGetFunction", Needs::kContext, [&](Driver& driver) {
    const Module& module = driver.modules.at(handle);
    const auto found = module.functions.find(&pointee(name));
    if (found == module.functions.end()) return CUDA_ERROR_NOT_FOUND;
    pointee(function) = found->second;
    return CUDA_SUCCESS;
  });
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction handle) {
  return call("cuFuncGetAttribute", Needs::kContext, [&](Driver& driver) {
    pointee(value) = attribute_value(driver, driver.functions.at(handle), attribute);
  });
}

CUresult cuFuncSetAttribute(CUfunction handle, CUfunction_attribute attribute, int value) {
  return call("cuFuncSetAttribute", Needs::kContext, [&](Driver& driver) {
    Function& function = driver.functions.at(handle);
    if (attribute == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT) return;
    if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) {
      violate(Fault::kMisuse, "attribute {} cannot be set", static_cast<int>(attribute));
    }
    const int room =
        driver.settings.max_shared_bytes() - static_cast<int>(function.kernel->static_shared_bytes);
    if (value < 0 || value > room) {
      violate(Fault::kLaunchLimit, "kernel {}: {} bytes of dynamic shared memory, but {} are left",
              function.kernel->name, value, room);
    }
    function.max_dynamic_shared_bytes = value;
  });
}

CUresult cuLaunchKernel(CUfunction handle, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void** arguments, void** extra) {
  return call("cuLaunchKernel", Needs::kContext, [&](Driver& driver) {
    const Function& function = driver.functions.at(handle);
    driver.check_current(function.device, "function");
    ptx::Launch launch{.kernel = function.kernel.get(),
                       .device = function.device,
                       .grid = {grid_x, grid_y, grid_z},
                       .block = {block_x, block_y, block_z},
                       .dynamic_shared_bytes = shared_bytes,
                       .parameters = copy_arguments(*function.kernel, arguments, extra)};
    check_limits(function, launch);

    auto run = [&driver, launch = std::move(launch), kernel = std::weak_ptr(function.kernel)] {
      if (kernel.expired()) {
        violate(Fault::kStreamRace, "the host unloaded its module before it had finished");
      }
      return driver.executor.run(launch, driver.memory, driver.ledger.counters);
    };
    driver.submit(stream, {.name = "kernel " + function.kernel->name, .run = std::move(run)});
  });
}

}  // extern "C"
}  // namespace simulator
