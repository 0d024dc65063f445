#pragma once

#include <string>
#include <utility>

namespace tarry {

/// What code is compiled for, in LLVM's terms. It is plain data: no device has to be present.
struct Target {
  std::string triple;
  std::string processor;
  std::string features;

  /// A GPU such as sm_90, whose kernels are cubins. Those of compute_80 are the PTX itself.
  static Target cuda(std::string processor) {
    return {.triple = "nvptx64-nvidia-cuda", .processor = std::move(processor)};
  }

  /// Such as "avx512bf16".
  bool has_feature(const std::string& feature) const {
    return ("," + features + ",").find(",+" + feature + ",") != std::string::npos;
  }
  std::string name() const { return triple + "/" + processor; }
};

}  // namespace tarry
