#pragma once

#include <string>

namespace tarry::nvidia {

/// Throws if nvJitLink cannot be loaded.
std::string assembler_version();

/// The cubin of `ptx` for a processor such as sm_90. It needs nvJitLink, but no driver or GPU.
std::string assemble(const std::string& ptx, const std::string& processor);

}  // namespace tarry::nvidia
