#pragma once

#include <iosfwd>
#include <string>
#include <string_view>

#include "tarry/export.h"

namespace tarry {

/// Where a tensor lives: the CPU, an NVIDIA GPU by its index, or a dry device, which plans for a
/// described GPU and runs nothing. Naming one starts nothing.
class TARRY_API Device {
 public:
  /// "cpu", "cuda:N", or "cuda" for the first GPU, or "dry:" and a card, such as "dry:h100".
  Device(std::string_view name);
  Device(const std::string& name) : Device(std::string_view(name)) {}
  Device(const char* name) : Device(std::string_view(name)) {}

  static constexpr Device cpu() { return {}; }
  static Device cuda(int index = 0);

  constexpr bool is_cuda() const { return index_ >= 0; }
  constexpr bool is_dry() const { return index_ < -1; }
  /// Of a GPU. It is -1 for any other device.
  constexpr int index() const { return is_cuda() ? index_ : -1; }
  /// Of a dry device: a card's name, or the file that describes one. It is empty for any other.
  std::string card() const;
  std::string str() const;

  friend constexpr bool operator==(const Device&, const Device&) = default;

 private:
  constexpr Device() = default;

  /// From -2 down, it numbers the cards that have been named.
  int index_ = -1;
};

TARRY_API std::ostream& operator<<(std::ostream& out, const Device& device);

}  // namespace tarry
