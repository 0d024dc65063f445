#pragma once

#include <array>
#include <memory>

#include "graph/call.h"
#include "runtime/device.h"

namespace tarry::microkernels {
class Generator;
}

namespace tarry::runtime::cpu {

/// A processor that stands for narrower vectors, and what the host must have to run its code.
struct Width {
  const char* name;
  const char* processor;
  const char* feature;
};
inline constexpr auto kWidths = std::to_array<Width>({{"portable", "generic", nullptr},
                                                      {"avx2", "x86-64-v3", "avx2"},
                                                      {"avx512", "x86-64-v4", "avx512bw"}});

bool has_thunk(const Target& target, const graph::Call& call);

/// This machine's processor, as LLVM detects it, or the narrower one that TARRY_CPU_VECTORS names.
Target host_target();

std::unique_ptr<Device> make_device(int threads, Target target,
                                    std::shared_ptr<microkernels::Generator> generator);

}  // namespace tarry::runtime::cpu
