#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <iosfwd>
#include <limits>
#include <memory>
#include <source_location>
#include <tuple>
#include <type_traits>
#include <vector>

#include "tarry/device.h"
#include "tarry/dims.h"
#include "tarry/dtype.h"
#include "tarry/export.h"
#include "tarry/scalar.h"

namespace tarry {

namespace lazy {
struct TensorImpl;
}

/// A handle to a strided view of a storage. Copying it copies no elements, and `const` does not
/// protect them. Ops are recorded, and run at the next mark_step() or read.
///
/// Every name means what it means in libtorch.
class TARRY_API Tensor {
 public:
  /// An undefined tensor.
  Tensor() = default;

  bool defined() const { return impl_ != nullptr; }
  Dtype dtype() const;
  Device device() const;
  Dims sizes() const;
  Dims strides() const;
  int64_t size(int64_t dim) const;
  int64_t dim() const;
  int64_t numel() const;
  bool is_contiguous() const;

  /// The elements in row-major order, converted to `T`. This waits for them, and is a cut if they
  /// are still pending.
  template <typename T>
    requires std::is_arithmetic_v<T>
  std::vector<T> to_vector(std::source_location where = std::source_location::current()) const {
    return read_as<T>("to_vector()", where);
  }
  template <typename T>
    requires std::is_arithmetic_v<T>
  T item(std::source_location where = std::source_location::current()) const {
    check_single();
    return read_as<T>("item()", where)[0];
  }

  // Views. They share the storage and record nothing.
  Tensor view(const Dims& shape) const;
  Tensor transpose(int64_t dim0, int64_t dim1) const;
  Tensor t() const;
  Tensor permute(const Dims& dims) const;
  Tensor expand(const Dims& shape) const;
  Tensor unsqueeze(int64_t dim) const;
  Tensor squeeze(int64_t dim) const;
  Tensor slice(int64_t dim, int64_t start, int64_t end = std::numeric_limits<int64_t>::max(),
               int64_t step = 1) const;
  Tensor select(int64_t dim, int64_t index) const;
  Tensor operator[](int64_t index) const { return select(0, index); }
  Tensor narrow(int64_t dim, int64_t start, int64_t length) const;
  std::vector<Tensor> split(int64_t length, int64_t dim = 0) const;
  std::vector<Tensor> split_with_sizes(const std::vector<int64_t>& lengths, int64_t dim = 0) const;
  std::vector<Tensor> chunk(int64_t chunks, int64_t dim = 0) const;
  std::vector<Tensor> unbind(int64_t dim = 0) const;

  // A view where strides allow one, and otherwise a copy.
  Tensor reshape(const Dims& shape) const;
  Tensor flatten(int64_t start_dim = 0, int64_t end_dim = -1) const;
  Tensor contiguous() const;
  Tensor to(Dtype dtype) const;

  /// Itself if it is there already. Otherwise this waits for its elements, as a read does.
  Tensor to(Device device, std::source_location where = std::source_location::current()) const;

  Tensor clone() const;
  Tensor flip(const Dims& dims) const;
  Tensor tril(int64_t diagonal = 0) const;
  Tensor triu(int64_t diagonal = 0) const;

  // In place. Every view of the storage sees the change; what was computed before it does not.
  const Tensor& copy_(const Tensor& source) const;
  const Tensor& fill_(Scalar value) const;
  const Tensor& zero_() const;
  const Tensor& add_(const Tensor& other) const;
  const Tensor& add_(const Tensor& other, Scalar alpha) const;
  const Tensor& add_(Scalar other) const;
  const Tensor& sub_(const Tensor& other) const;
  const Tensor& sub_(Scalar other) const;
  const Tensor& mul_(const Tensor& other) const;
  const Tensor& mul_(Scalar other) const;
  const Tensor& div_(const Tensor& other) const;
  const Tensor& div_(Scalar other) const;
  const Tensor& operator+=(const Tensor& other) const { return add_(other); }
  const Tensor& operator+=(Scalar other) const { return add_(other); }
  const Tensor& operator-=(const Tensor& other) const { return sub_(other); }
  const Tensor& operator-=(Scalar other) const { return sub_(other); }
  const Tensor& operator*=(const Tensor& other) const { return mul_(other); }
  const Tensor& operator*=(Scalar other) const { return mul_(other); }
  const Tensor& operator/=(const Tensor& other) const { return div_(other); }
  const Tensor& operator/=(Scalar other) const { return div_(other); }

  Tensor abs() const;
  Tensor exp() const;
  Tensor log() const;
  Tensor sqrt() const;
  Tensor tanh() const;
  Tensor erf() const;
  Tensor sin() const;
  Tensor cos() const;
  Tensor sigmoid() const;
  Tensor relu() const;
  Tensor pow(Scalar exponent) const;
  /// Integers take only a number as their exponent.
  Tensor pow(const Tensor& exponent) const;
  Tensor square() const;
  Tensor reciprocal() const;
  Tensor rsqrt() const;
  Tensor log1p() const;
  Tensor log2() const;
  Tensor log10() const;
  Tensor exp2() const;
  Tensor expm1() const;
  Tensor tan() const;
  Tensor asin() const;
  Tensor acos() const;
  Tensor atan() const;
  Tensor sinh() const;
  Tensor cosh() const;
  Tensor asinh() const;
  Tensor acosh() const;
  Tensor atanh() const;
  Tensor erfc() const;
  Tensor sign() const;
  Tensor floor() const;
  Tensor ceil() const;
  Tensor trunc() const;
  Tensor round() const;
  Tensor isnan() const;
  Tensor isinf() const;
  Tensor isfinite() const;
  Tensor logical_not() const;
  Tensor clamp(Scalar min, Scalar max) const;
  Tensor clamp_min(Scalar min) const;
  Tensor clamp_max(Scalar max) const;
  Tensor masked_fill(const Tensor& mask, Scalar value) const;

  // With no axes given, these reduce over all of them.
  Tensor sum(const Dims& dims = {}, bool keepdim = false) const;
  Tensor mean(const Dims& dims = {}, bool keepdim = false) const;
  Tensor prod(const Dims& dims = {}, bool keepdim = false) const;
  Tensor amax(const Dims& dims = {}, bool keepdim = false) const;
  Tensor amin(const Dims& dims = {}, bool keepdim = false) const;
  Tensor var(const Dims& dims = {}, bool unbiased = true, bool keepdim = false) const;
  Tensor std(const Dims& dims = {}, bool unbiased = true, bool keepdim = false) const;
  Tensor logsumexp(const Dims& dims = {}, bool keepdim = false) const;
  Tensor any(const Dims& dims = {}, bool keepdim = false) const;
  Tensor all(const Dims& dims = {}, bool keepdim = false) const;

  Tensor argmax(int64_t dim, bool keepdim = false) const;
  Tensor argmin(int64_t dim, bool keepdim = false) const;
  /// The values, and their first positions.
  std::tuple<Tensor, Tensor> max(int64_t dim, bool keepdim = false) const;
  std::tuple<Tensor, Tensor> min(int64_t dim, bool keepdim = false) const;
  Tensor cumsum(int64_t dim) const;

  // The values, and where they were. Equal ones keep their order, and NaN is the greatest.
  std::tuple<Tensor, Tensor> sort(int64_t dim = -1, bool descending = false) const;
  std::tuple<Tensor, Tensor> topk(int64_t k, int64_t dim = -1, bool largest = true) const;
  Tensor argsort(int64_t dim = -1, bool descending = false) const;

  Tensor matmul(const Tensor& other) const;

  // An index out of range throws: at the call if it came from the host, and else when a value that
  // depends on it is read.
  Tensor gather(int64_t dim, const Tensor& index,
                std::source_location where = std::source_location::current()) const;
  Tensor index_select(int64_t dim, const Tensor& index,
                      std::source_location where = std::source_location::current()) const;
  /// Of several values for one place, the last along the axis stays.
  Tensor scatter(int64_t dim, const Tensor& index, const Tensor& source,
                 std::source_location where = std::source_location::current()) const;
  Tensor scatter_add(int64_t dim, const Tensor& index, const Tensor& source,
                     std::source_location where = std::source_location::current()) const;
  const Tensor& index_add_(int64_t dim, const Tensor& index, const Tensor& source,
                           std::source_location where = std::source_location::current()) const;

  // Advanced indexing, as x[i, :, j] is `x.index({i, {}, j})`. An index is int64, where a negative
  // one counts from the end, or a bool mask, which is read as by nonzero().
  Tensor index(const std::vector<Tensor>& indices,
               std::source_location where = std::source_location::current()) const;
  const Tensor& index_put_(const std::vector<Tensor>& indices, const Tensor& values,
                           bool accumulate = false,
                           std::source_location where = std::source_location::current()) const;
  /// One row of indices for each element that is not zero. Its shape depends on them, so it is a
  /// read.
  Tensor nonzero(std::source_location where = std::source_location::current()) const;

  const Tensor& requires_grad_(bool requires_grad = true) const;
  bool requires_grad() const;
  /// Undefined while the gradient is absent.
  Tensor grad() const;
  Tensor detach() const;
  /// With `create_graph` the gradients can be differentiated in turn, and the graph is retained.
  void backward(const Tensor& gradient = {}, bool retain_graph = false,
                bool create_graph = false) const;
  /// In each backward pass the hook is given this tensor's whole gradient. It returns one to use in
  /// its place, or an undefined tensor. The result is a handle for remove_hook().
  uint64_t register_hook(std::function<Tensor(const Tensor&)> hook) const;
  void remove_hook(uint64_t handle) const;

 private:
  friend struct lazy::TensorImpl;

  template <typename T>
  std::vector<T> read_as(const char* call, std::source_location where) const {
    using Read = std::conditional_t<std::integral<T> && !std::same_as<T, bool>, int64_t,
                                    std::conditional_t<std::same_as<T, float>, float, double>>;
    std::vector<Read> values;
    read(values, call, where);
    if constexpr (std::same_as<T, Read>) {
      return values;
    } else {
      return std::vector<T>(values.begin(), values.end());
    }
  }
  void read(std::vector<float>& values, const char* call, std::source_location where) const;
  void read(std::vector<double>& values, const char* call, std::source_location where) const;
  void read(std::vector<int64_t>& values, const char* call, std::source_location where) const;
  void check_single() const;

  std::shared_ptr<lazy::TensorImpl> impl_;
};

TARRY_API std::ostream& operator<<(std::ostream& out, const Tensor& tensor);

}  // namespace tarry
