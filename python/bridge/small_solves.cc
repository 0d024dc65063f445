#include "python/bridge/small_solves.h"

#include <pybind11/stl.h>
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/utils/pybind.h>

#include "python/bridge/device.h"
#include "python/bridge/interpreter.h"
#include "python/bridge/storage.h"
#include "tarry/tarry.h"

namespace tarry::python {
namespace {

/// The rows of the right-hand sides, each over the whole batch.
using Rows = std::vector<Tensor>;

void substitute(const Tensor& a, Rows& rows, bool upper, bool unit_diagonal) {
  const int64_t size = std::ssize(rows);
  const auto row_at = [&](int64_t turn) { return upper ? size - 1 - turn : turn; };
  for (int64_t turn = 0; turn < size; ++turn) {
    const int64_t i = row_at(turn);
    const Tensor entries = a.select(-2, i);
    for (int64_t earlier = 0; earlier < turn; ++earlier)
      rows[i] = rows[i] - entries.narrow(-1, row_at(earlier), 1) * rows[row_at(earlier)];
    if (!unit_diagonal) rows[i] = rows[i] / entries.narrow(-1, i, 1);
  }
}

/// Exchanges row `i` with the one that its pivot names, counting from one.
void exchange(const Tensor& pivots, Rows& rows, int64_t i) {
  const Tensor pivot = pivots.narrow(-1, i, 1);
  const Tensor own = rows[i];
  for (int64_t other = 0; other < std::ssize(rows); ++other) {
    if (other == i) continue;
    const Tensor is_named = pivot == other + 1;
    rows[i] = where(is_named, rows[other], rows[i]);
    rows[other] = where(is_named, own, rows[other]);
  }
}

/// The result is column-major.
template <typename Solve>
at::Tensor solved(const at::Tensor& b, const Solve& solve) try {
  const OnCurrentStream on_stream;
  Rows rows = lazy_view(b).unbind(-2);
  solve(rows);
  return to_torch(stack(rows, -1)).mT();
} catch (const Error& error) {
  raise(error);
}

at::Tensor solve_triangular(const at::Tensor& a, const at::Tensor& b, bool upper,
                            bool unit_diagonal) {
  return solved(b, [&](Rows& rows) { substitute(lazy_view(a), rows, upper, unit_diagonal); });
}

at::Tensor solve_factorized(const at::Tensor& factors, const at::Tensor& pivots,
                            const at::Tensor& b, bool transposed) {
  return solved(b, [&](Rows& rows) {
    const Tensor a = transposed ? lazy_view(factors).transpose(-1, -2) : lazy_view(factors);
    const int64_t size = std::ssize(rows);
    for (int64_t i = 0; !transposed && i < size; ++i) exchange(lazy_view(pivots), rows, i);
    substitute(a, rows, /*upper=*/false, /*unit_diagonal=*/!transposed);
    substitute(a, rows, /*upper=*/true, /*unit_diagonal=*/transposed);
    for (int64_t i = size; transposed && i-- > 0;) exchange(lazy_view(pivots), rows, i);
  });
}

}  // namespace

void define_small_solves(pybind11::module_& module) {
  module.def("solve_triangular", torch::wrap_pybind_function(solve_triangular));
  module.def("solve_factorized", torch::wrap_pybind_function(solve_factorized));
}

}  // namespace tarry::python
