#pragma once

#include <iosfwd>
#include <string>
#include <string_view>

#include "tarry/export.h"

namespace tarry {

/// Where a tensor lives: the CPU, or an NVIDIA GPU by its index. Naming one starts nothing.
class TARRY_API Device {
 public:
  /// "cpu", "cuda:N", or "cuda" for the first GPU.
  Device(std::string_view name);
  Device(const std::string& name) : Device(std::string_view(name)) {}
  Device(const char* name) : Device(std::string_view(name)) {}

  static constexpr Device cpu() { return {}; }
  static Device cuda(int index = 0);

  constexpr bool is_cuda() const { return index_ >= 0; }
  /// Of a GPU. It is -1 for the CPU.
  constexpr int index() const { return index_; }
  std::string str() const;

  friend constexpr bool operator==(const Device&, const Device&) = default;

 private:
  constexpr Device() = default;

  int index_ = -1;
};

TARRY_API std::ostream& operator<<(std::ostream& out, const Device& device);

}  // namespace tarry
