#include "python/bridge/routines.h"

#include <ATen/ATen.h>
#include <ATen/Parallel.h>
#include <ATen/TensorIterator.h>
#include <pybind11/stl.h>
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/utils/pybind.h>

#include "lazy/recording/primitives.h"
#include "lazy/recording/sessions.h"
#include "python/bridge/device.h"
#include "python/bridge/interpreter.h"
#include "python/bridge/storage.h"
#include "runtime/cpu/routines.h"
#include "tarry/devices.h"

namespace tarry::python {
namespace {

using graph::Op;
using graph::Routine;
using TorchTensors = std::vector<at::Tensor>;

void transform_batch(const Routine& form, const at::Tensor& from, const at::Tensor& to) {
  constexpr int64_t kUnscaled = 0;
  std::vector<int64_t> axes(form.lengths.size());
  std::iota(axes.begin(), axes.end(), 1);
  if (form.transform == Routine::kFromReal) {
    at::view_as_complex(to).copy_(at::_fft_r2c(from, axes, kUnscaled, /*onesided=*/true));
  } else if (form.transform == Routine::kToReal) {
    to.copy_(at::_fft_c2r(at::view_as_complex(from), axes, kUnscaled, form.lengths.back()));
  } else {
    at::view_as_complex(to).copy_(at::_fft_c2c(at::view_as_complex(from), axes, kUnscaled,
                                               form.transform == Routine::kForward));
  }
}

/// PyTorch allocates each result anew. A few signals at a time keep that copy small and in cache.
void transform(const Routine& form, const at::Tensor& from, const at::Tensor& to) {
  constexpr int64_t kBytesAtOnce = int64_t{4} << 20;
  const int64_t signals = std::max<int64_t>(kBytesAtOnce / to[0].nbytes(), at::get_num_threads());
  for (int64_t first = 0; first < to.size(0); first += signals)
    transform_batch(form, from.slice(0, first, first + signals),
                    to.slice(0, first, first + signals));
}

/// PyTorch throws where these do not converge, and does not say for which matrix.
void decompose(Op op, const Routine& form, const at::Tensor& a, at::Tensor values,
               TorchTensors vectors, const at::Tensor& info) {
  try {
    const char* triangle = form.is_upper ? "U" : "L";
    if (op == Op::Eigh && vectors.empty()) {
      at::linalg_eigvalsh_out(values, a, triangle);
    } else if (op == Op::Eigh) {
      at::linalg_eigh_out(values, vectors[0], a, triangle);
    } else if (vectors.empty()) {
      at::linalg_svdvals_out(values, a);
    } else {
      const auto [u, s, adjoint] = at::linalg_svd(a, form.vectors == Routine::kFull);
      values.copy_(s);
      vectors[0].copy_(u);
      vectors[1].copy_(adjoint.mH());
    }
    info.zero_();
  } catch (const c10::LinAlgError&) {
    values.fill_(NAN);
    for (const at::Tensor& each : vectors) each.fill_(NAN);
    info.fill_(1);
  }
}

/// `all` has the operands and then the results.
void factorize(Op op, const Routine& form, TorchTensors all) {
  const auto numbers = [&](size_t i) {
    return form.is_complex ? at::view_as_complex(all[i]) : all[i];
  };
  const auto matrices = [&](size_t i) { return numbers(i).mT(); };
  if (op == Op::Eigh || op == Op::Svd) {
    TorchTensors vectors;
    for (size_t i = 2; i + 1 < all.size(); ++i) vectors.push_back(matrices(i));
    return decompose(op, form, matrices(0), all[1], vectors, all.back());
  }
  at::Tensor result = matrices(graph::info(op).arity);
  if (op == Op::Cholesky) {
    at::linalg_cholesky_ex_out(result, all[2], matrices(0));
  } else if (op == Op::Lu) {
    at::linalg_lu_factor_ex_out(result, all[2], all[3], matrices(0));
  } else if (op == Op::TriangularSolve) {
    at::linalg_solve_triangular_out(result, matrices(0), matrices(1), form.is_upper, /*left=*/true,
                                    form.has_unit_diagonal);
  } else if (op == Op::Qr) {
    at::Tensor scales = numbers(2);
    at::geqrf_out(result, scales, matrices(0));
  } else {
    at::linalg_householder_product_out(result, matrices(0), numbers(1));
  }
}

/// PyTorch goes through a batch on one thread, and LAPACK gains little from more on a small matrix.
/// So PyTorch's threads each take a part, within which LAPACK starts none. Unlike `parallel_for`,
/// an iterator reaches them from code that is built without OpenMP.
void share_out(const TorchTensors& all, const std::function<void(TorchTensors)>& body) {
  constexpr int64_t kLargestSmallMatrix = 1 << 16;
  const int64_t batch = all[0].size(0);
  const bool is_small = all[0].numel() / batch <= kLargestSmallMatrix;
  if (batch < (is_small ? 2 : 2 * at::get_num_threads())) return body(all);
  const at::Tensor numbers = at::arange(batch, at::kLong);
  const auto take_part = [&](char** first, const int64_t*, int64_t count) {
    const c10::InferenceMode plainly;
    TorchTensors parts = all;
    for (at::Tensor& part : parts)
      part = part.narrow(0, *reinterpret_cast<int64_t*>(*first), count);
    body(std::move(parts));
  };
  at::TensorIteratorConfig().add_const_input(numbers).build().for_each(take_part, /*grain_size=*/1);
}

void run(const graph::Call& call, runtime::Addresses addresses) try {
  const c10::InferenceMode plainly;
  const auto form = call.get<Routine>();
  TorchTensors all;
  for (const auto* buffers : {&call.operands, &call.results}) {
    for (const auto& [dtype, layout, multiple, is_tied] : *buffers)
      all.push_back(at::from_blob(addresses[all.size()], {layout.sizes.begin(), layout.rank()},
                                  scalar_type_of(dtype)));
  }
  const Op op = *graph::routine_named(call.name);
  if (op == Op::Fft) return transform(form, all[0], all[1]);
  share_out(all, [&](TorchTensors parts) { factorize(op, form, std::move(parts)); });
} catch (const c10::Error& error) {
  fail("{}: {}", call.name, error.what_without_backtrace());
}

using Option = std::variant<bool, std::string, std::vector<int64_t>>;

TorchTensors record(const std::string& name, const TorchTensors& operands,
                    const std::map<std::string, Option>& options) try {
  graph::NamedAttributes named;
  for (const auto& [key, option] : options) {
    if (const auto* list = std::get_if<std::vector<int64_t>>(&option))
      named.push_back({key, Dims(std::span(*list))});
    if (const auto* flag = std::get_if<bool>(&option)) named.push_back({key, *flag});
    if (const auto* text = std::get_if<std::string>(&option)) named.push_back({key, *text});
  }
  const OnCurrentStream on_stream;
  std::vector<Tensor> values(operands.size());
  std::ranges::transform(operands, values.begin(), lazy_view);
  TorchTensors results;
  for (Tensor& result : lazy::record::routine(graph::routine_named(name).value(),
                                              graph::from_named<Routine>(name, named), values))
    results.push_back(to_torch(std::move(result)));
  return results;
} catch (const Error& error) {
  raise(error);
}

}  // namespace

void define_routines(pybind11::module_& module) {
  runtime::cpu::run_routine = run;
  module.def("routine", torch::wrap_pybind_function(record));
  module.def("multiplies_groups", [] {
    return lazy::session_of(current_device()).device().capabilities().multiplies_groups;
  });
}

}  // namespace tarry::python
