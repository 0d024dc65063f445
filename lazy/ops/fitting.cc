#include "lazy/ops/fitting.h"

#include <cmath>
#include <limits>

#include "lazy/recording/primitives.h"
#include "lazy/recording/sessions.h"
#include "tarry/devices.h"

namespace tarry::lazy {
namespace {

double largest_float(Dtype dtype) {
  switch (dtype) {
    case kFloat16:
      return 0x1.ffcp15;
    case kBFloat16:
      return 0x1.fep127;
    case kFloat32:
      return std::numeric_limits<float>::max();
    default:
      return std::numeric_limits<double>::max();
  }
}

}  // namespace

bool fits(Scalar number, Dtype dtype) {
  const auto real = number.to<double>();
  if (graph::is_float(dtype)) return std::abs(real) <= largest_float(dtype) || !std::isfinite(real);
  const bool is_whole = !graph::is_float(number.dtype());
  if (dtype == kBool || (dtype == kInt64 && is_whole)) return true;
  if (dtype == kUInt8) return real < 256 && (is_whole ? real > -256 : real >= 0);
  const auto limit = static_cast<double>(uint64_t{1} << (8 * graph::info(dtype).bytes - 1));
  return real >= -limit && real < limit;
}

void check_fits(std::string_view caller, Scalar number, Dtype dtype) {
  if (!fits(number, dtype)) fail("{}: {} cannot hold {}", caller, dtype, number.to<double>());
}

Tensor converted(Scalar number, Dtype dtype) {
  return record::fill("to", session_of(current_device()), number, {.dtype = dtype});
}

}  // namespace tarry::lazy
