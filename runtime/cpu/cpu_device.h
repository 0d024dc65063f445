#pragma once

#include <memory>

#include "graph/call.h"
#include "runtime/device.h"

namespace tarry::microkernels {
class Generator;
}

namespace tarry::runtime::cpu {

bool has_thunk(const Target& target, const graph::Call& call);

/// This machine's processor, as LLVM detects it, or the narrower one that TARRY_CPU_VECTORS names.
Target host_target();

std::unique_ptr<Device> make_device(int threads, Target target,
                                    std::shared_ptr<microkernels::Generator> generator);

}  // namespace tarry::runtime::cpu
