#pragma once

#include <memory>
#include <string>

#include "graph/call.h"
#include "runtime/device.h"

namespace tarry::runtime::cuda {

/// How many GPUs the driver shows. Zero with no driver, and in a build without CUDA. A driver that
/// is there and does not start gives zero too, and one warning.
int device_count();

/// Throws an error that says what is missing, unless GPU `index` can be used.
void check_usable(int index);

/// A GPU such as sm_90, with the libraries of this machine. They decide which calls a graph makes.
Target target_for(std::string processor);

bool has_thunk(const Target& target, const graph::Call& call);
/// What that thunk is likely to ask for, without calling its library.
int64_t expected_workspace(const Target& target, const graph::Call& call);

/// Whether nvJitLink is there.
bool has_assembler();

/// With `replay`, steady steps are launched as CUDA graphs.
std::unique_ptr<Device> make_device(int index, bool replay);

}  // namespace tarry::runtime::cuda
