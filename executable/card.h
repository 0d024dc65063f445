#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>

namespace tarry {

/// A GPU as the model of its time sees it. The rates are those that good kernels reach, which are
/// well below the advertised peaks.
struct Card {
  std::string name;
  /// Such as sm_90.
  std::string processor;
  int64_t memory_bytes = 0;
  double bytes_per_second = 0;
  /// Of the libraries, by their operands' dtype. It has "tf32" too.
  std::map<std::string, double, std::less<>> flops_per_second;
  double launch_seconds = 0;
  /// What a ring of GPUs carries past each one: within a machine of eight, and across machines.
  double link_bytes_per_second = 0;
  double network_bytes_per_second = 0;

  /// A built-in card, or else the one that a file of that name describes.
  static Card named(const std::string& name);
  /// The built-in card whose processor is the nearest.
  static Card nearest_to(const std::string& processor);

  /// What the driver tells of a GPU.
  struct Hardware {
    int multiprocessors = 0;
    double peak_bytes_per_second = 0;
  };
  /// The nearest built-in card, with its rates in proportion to that hardware.
  static Card scaled_to(const std::string& processor, int64_t memory_bytes, Hardware hardware);
};

}  // namespace tarry
