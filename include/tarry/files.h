#pragma once

#include <map>
#include <source_location>
#include <string>

#include "tarry/tensor.h"

namespace tarry {

using TensorMap = std::map<std::string, Tensor>;

/// Writes a safetensors file, by rename: whatever happens, `path` is the old file or the whole new
/// one.
TARRY_API void save(const TensorMap& tensors, const std::string& path,
                    std::source_location where = std::source_location::current());

/// Reads a safetensors file onto current_device(). A fault in it is an error that names the tensor.
TARRY_API TensorMap load(const std::string& path);

}  // namespace tarry
