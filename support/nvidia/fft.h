#pragma once

#include <cufftXt.h>

#include "support/nvidia/shared_library.h"

namespace tarry::nvidia {

template <>
inline std::string name_of(cufftResult status) {
  return fmt::format("cufftResult {}", static_cast<int>(status));
}
template <>
inline constexpr std::optional<cufftResult> kOutOfMemoryStatus<cufftResult> = CUFFT_ALLOC_FAILED;

/// All that Tarry calls in cuFFT.
struct Fft {
  SharedLibrary library{"libcufft.so.12", "cuFFT, which computes FFTs on a GPU,"};

  TARRY_FUNCTION(cufftCreate);
  TARRY_FUNCTION(cufftDestroy);
  TARRY_FUNCTION(cufftSetAutoAllocation);
  TARRY_FUNCTION(cufftSetStream);
  TARRY_FUNCTION(cufftSetWorkArea);
  TARRY_FUNCTION(cufftXtMakePlanMany);
  TARRY_FUNCTION(cufftXtExec);
};

/// Throws if there is none.
inline const Fft& fft() {
  static const Fft table;
  return table;
}

}  // namespace tarry::nvidia
