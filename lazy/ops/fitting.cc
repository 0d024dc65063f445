#include "lazy/ops/fitting.h"

#include <cmath>
#include <limits>

#include "lazy/recording/data_checks.h"
#include "lazy/recording/primitives.h"
#include "lazy/recording/sessions.h"
#include "tarry/devices.h"
#include "tarry/functions.h"
#include "tarry/operators.h"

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

/// The numbers from `least` up to, but not including, `limit`.
struct Range {
  double least;
  double limit;
};

Range range_of_integer(Dtype dtype, bool is_from_integer) {
  if (dtype == kUInt8) return {is_from_integer ? -255.0 : 0.0, 256};
  const auto limit = static_cast<double>(uint64_t{1} << (8 * graph::info(dtype).bytes - 1));
  return {-limit, limit};
}

bool holds_every(Dtype source, Dtype dtype) {
  if (source == dtype || source == kBool || dtype == kBool) return true;
  if (graph::is_float(source))
    return graph::is_float(dtype) && largest_float(source) <= largest_float(dtype);
  return source == kUInt8 ? dtype != kInt8
                          : fits(static_cast<int64_t>(range_of_integer(source, true).least), dtype);
}

}  // namespace

bool fits(Scalar number, Dtype dtype) {
  const auto real = number.to<double>();
  if (graph::is_float(dtype)) return std::abs(real) <= largest_float(dtype) || !std::isfinite(real);
  const bool is_whole = !graph::is_float(number.dtype());
  if (dtype == kBool || (dtype == kInt64 && is_whole)) return true;
  const auto [least, limit] = range_of_integer(dtype, is_whole);
  return real >= least && real < limit;
}

void check_fits(std::string_view caller, Scalar number, Dtype dtype) {
  if (!fits(number, dtype)) fail("{}: {} cannot hold {}", caller, dtype, number.to<double>());
}

Tensor checked_to_fit(std::string_view caller, const Tensor& x, Dtype dtype) {
  if (holds_every(x.dtype(), dtype)) return x;
  const Tensor real = x.to(kFloat64);
  Tensor holds;
  if (graph::is_float(dtype)) {
    holds = logical_or(real.abs() <= largest_float(dtype), real.isfinite().logical_not());
  } else {
    const auto [least, limit] = range_of_integer(dtype, !graph::is_float(x.dtype()));
    holds = logical_and(real >= least, real < limit);
  }
  return checked({caller}, x, holds,
                 fmt::format("{} cannot hold the value without overflow", dtype));
}

Tensor converted(Scalar number, Dtype dtype) {
  return record::fill("to", session_of(current_device()), number, {.dtype = dtype});
}

}  // namespace tarry::lazy
