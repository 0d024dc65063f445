#pragma once

#include <optional>
#include <string>

namespace tarry {

/// Keeps machine code by its hash: generated kernels, and the plans of libraries. A hash covers the
/// target. Any thread may use it.
class KernelStore {
 public:
  virtual ~KernelStore() = default;

  virtual std::optional<std::string> find_kernel(const std::string& hash) = 0;
  virtual void store_kernel(const std::string& hash, const std::string& code) = 0;
};

}  // namespace tarry
