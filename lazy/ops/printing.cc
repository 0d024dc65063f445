#include <cmath>
#include <ostream>
#include <string>

#include "graph/fail.h"
#include "lazy/recording/tensor_impl.h"

namespace tarry {
namespace {

/// A larger tensor shows only the ends of each axis.
constexpr int64_t kMaxElementsShown = 1000;
constexpr int64_t kShownAtEachEnd = 3;

/// An operator cannot learn its place in the user's code.
template <typename T>
T item(const Tensor& x) {
  return lazy::TensorImpl::read_as<T>(x, "operator<<", {})[0];
}

std::string element(const Tensor& x) {
  if (x.dtype() == kBool) return fmt::format("{}", item<bool>(x));
  if (!graph::is_float(x.dtype())) return fmt::format("{}", item<int64_t>(x));
  // The sign of a NaN means nothing, and differs between devices.
  const auto value = item<double>(x);
  return std::isnan(value) ? "nan" : fmt::format("{:.6g}", value);
}

void print(std::string& text, const Tensor& x, size_t depth, bool abridge) {
  if (x.dim() == 0) {
    text += element(x);
    return;
  }
  const std::string separator = x.dim() == 1 ? ", " : ",\n" + std::string(depth + 1, ' ');
  text += '[';
  for (int64_t i = 0; i < x.size(0); ++i) {
    if (i > 0) text += separator;
    if (abridge && i == kShownAtEachEnd && x.size(0) > 2 * kShownAtEachEnd) {
      text += "..." + separator;
      i = x.size(0) - kShownAtEachEnd;
    }
    print(text, x[i], depth + 1, abridge);
  }
  text += ']';
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const Tensor& tensor) {
  if (!tensor.defined()) return out << "undefined";
  std::string text = tensor.numel() == 0 ? "[]" : "";
  if (text.empty()) print(text, tensor, 0, tensor.numel() > kMaxElementsShown);
  return out << fmt::format("{} {}{}", text, tensor.dtype(), tensor.sizes());
}

}  // namespace tarry
