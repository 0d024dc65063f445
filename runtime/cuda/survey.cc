#include "runtime/cuda/survey.h"

#include <array>

#include "runtime/cuda/context.h"
#include "runtime/cuda/cuda_device.h"
#include "runtime/cuda/cudnn/plan.h"
#include "support/nvidia/assembler.h"
#include "support/nvidia/blas.h"
#include "support/nvidia/fft.h"
#include "support/nvidia/solver.h"

namespace tarry::runtime::cuda {
namespace {

std::string dotted(size_t version) {
  return fmt::format("{}.{}.{}", version / 10000, version / 100 % 100, version % 100);
}

Survey::Gpu describe(int index) {
  const CUdevice device = device_at(index);
  std::array<char, 256> name{};
  driver().cuDeviceGetName(name.data(), name.size(), device);
  size_t bytes = 0;
  driver().cuDeviceTotalMem(&bytes, device);
  return {.name = name.data(),
          .processor = fmt::format("sm_{}", capability_of(device)),
          .memory_bytes = static_cast<int64_t>(bytes)};
}

}  // namespace

Survey survey() {
  Survey found;
  const auto look_for = [&](const auto& probe) {
    try {
      probe();
    } catch (const Error& error) {
      found.missing.emplace_back(error.what());
    }
  };
  look_for([&] {
    const auto version = reinterpret_cast<decltype(&cublasLtGetVersion)>(
        nvidia::blas().library.find("cublasLtGetVersion"))();
    found.versions["cuBLASLt"] = dotted(version);
  });
  look_for([&] { found.versions["nvJitLink"] = nvidia::assembler_version(); });
  look_for([&] {
    if (const int64_t version = cudnn::version(); version > 0)
      found.versions["cuDNN"] = dotted(version);
  });
  const bool has_libraries = found.missing.empty();
  look_for([&] {
    int version = 0;
    driver().cuDriverGetVersion(&version);
    found.versions["CUDA driver"] = fmt::format("{}.{}", version / 1000, version % 1000 / 10);
    for (int index = 0; index < device_count(); ++index) found.gpus.push_back(describe(index));
    for (int index = 0; has_libraries && index < std::max(device_count(), 1); ++index) {
      look_for([&] { check_usable(index); });
    }
  });
  // Only some ops need these.
  if (has_libraries && !found.gpus.empty()) {
    look_for(nvidia::fft);
    look_for(nvidia::solver);
  }
  return found;
}

}  // namespace tarry::runtime::cuda
