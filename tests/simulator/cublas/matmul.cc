#include "tests/simulator/cublas/matmul.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "graph/half_floats.h"
#include "tests/simulator/memory/poison.h"
#include "tests/simulator/tensor_float.h"
#include "tests/simulator/violation_error.h"

namespace simulator::cublas {
namespace {

/// One matrix of a batch, as the matmul sees it after any transposition.
struct View {
  std::byte* data = nullptr;
  uint32_t type = CUDA_R_32F;
  uint64_t row_stride = 1;
  uint64_t column_stride = 0;
  uint64_t batch_stride = 0;

  /// Calls `use` with a reference to the element, in its own type.
  auto visit(uint64_t index, uint64_t row, uint64_t column, const auto& use) const {
    const uint64_t at = (index * batch_stride) + (row * row_stride) + (column * column_stride);
    if (type == CUDA_R_16BF) return use(reinterpret_cast<tarry::graph::BFloat16*>(data)[at]);
    if (type == CUDA_R_16F) return use(reinterpret_cast<tarry::graph::Float16*>(data)[at]);
    if (type == CUDA_R_64F) return use(reinterpret_cast<double*>(data)[at]);
    return use(reinterpret_cast<float*>(data)[at]);
  }
  double load(uint64_t index, uint64_t row, uint64_t column) const {
    return visit(index, row, column, [](auto element) { return static_cast<double>(element); });
  }
  void store(uint64_t index, uint64_t row, uint64_t column, double value) const {
    visit(index, row, column, [&]<class T>(T& element) { element = T(value); });
  }
};

/// What one run computes with. A view without data is not read.
struct Arguments {
  std::array<View, 4> matrices;
  View bias;
  double alpha = 0;
  double beta = 0;
  bool uses_tf32 = false;
};

// A panel of A's rows is packed so that the sums for one column of D stay in vector registers. Each
// element is one chain of fused multiply-adds in the order of k, whatever the shape. The chain is
// in the type `Real`, and a 16-bit result is rounded once, after the bias.
constexpr uint64_t kPanelRows = 64;
template <class Real>
using Strip = std::array<Real, kPanelRows>;

template <class Real>
Strip<Real> sum_panel(const std::vector<Strip<Real>>& panel, const Real* column) {
  Strip<Real> sums{};
  for (const Strip<Real>& strip : panel) {
    const Real factor = *column++;
#pragma GCC unroll kPanelRows
    for (uint64_t i = 0; i < kPanelRows; ++i) sums[i] = std::fma(strip[i], factor, sums[i]);
  }
  return sums;
}

template <class Real>
void multiply(const Problem& problem, const Arguments& arguments, uint64_t index) {
  const auto& [a, b, c, d] = arguments.matrices;
  const uint64_t depth = problem.k();
  const auto input = [&](Real value) -> Real {
    return arguments.uses_tf32 ? to_tf32(value) : value;
  };

  std::vector<Real> columns(depth * problem.n());
  for (uint64_t j = 0; j < problem.n(); ++j) {
    for (uint64_t k = 0; k < depth; ++k) columns[(j * depth) + k] = input(b.load(index, k, j));
  }

  std::vector<Strip<Real>> panel(depth);
  for (uint64_t top = 0; top < problem.m(); top += kPanelRows) {
    const uint64_t rows = std::min(kPanelRows, problem.m() - top);
    for (uint64_t k = 0; k < depth; ++k) {
      for (uint64_t i = 0; i < rows; ++i) panel[k][i] = input(a.load(index, top + i, k));
    }
    for (uint64_t j = 0; j < problem.n(); ++j) {
      const Strip<Real> sums = sum_panel(panel, &columns[j * depth]);
      for (uint64_t i = 0; i < rows; ++i) {
        Real result = Real(arguments.alpha) * sums[i];
        if (c.data != nullptr) result += Real(arguments.beta) * Real(c.load(index, top + i, j));
        if (arguments.bias.data != nullptr) result += Real(arguments.bias.load(index, top + i, 0));
        d.store(index, top + i, j, result);
      }
    }
  }
}

void check_apart(const AddressSet& written, std::string_view name, const AddressSet& other) {
  if (const auto address = written.overlap(other)) {
    violate(Fault::kMatmulRule, "{} overlaps another operand at {:#x}", name, *address);
  }
}

}  // namespace

Footprint Matmul::run(AddressSpace& memory) const {
  Footprint footprint;
  const auto view = [&](const Layout& layout, uint64_t address, AddressSet& touched) {
    std::byte* data = memory.bytes(address, layout.span_bytes(), device).data();
    touched.add(layout.elements(address));
    return View{.data = data,
                .type = layout.type,
                .column_stride = static_cast<uint64_t>(layout.leading),
                .batch_stride = static_cast<uint64_t>(layout.batch_stride)};
  };
  const auto matrix = [&](Matrix which, AddressSet& touched) {
    View result = view(problem.layouts[which], operands.addresses[which], touched);
    if (problem.transposes(which)) std::swap(result.row_stride, result.column_stride);
    return result;
  };
  const auto scale = [&](Scale given) {
    if (given.address == 0) return given.value;
    return view({.type = static_cast<uint32_t>(problem.description.scale_type),
                 .rows = 1,
                 .columns = 1},
                given.address, footprint.reads)
        .load(0, 0, 0);
  };

  Arguments arguments{.alpha = scale(alpha), .beta = scale(beta), .uses_tf32 = uses_tf32};
  arguments.matrices[kA] = matrix(kA, footprint.reads);
  arguments.matrices[kB] = matrix(kB, footprint.reads);
  arguments.matrices[kD] = matrix(kD, footprint.writes);
  if (problem.description.has_bias()) {
    arguments.bias = view(problem.bias_layout(), problem.description.bias, footprint.reads);
  }
  if (arguments.beta != 0) {
    const bool is_in_place = operands.addresses[kC] == operands.addresses[kD];
    arguments.matrices[kC] = is_in_place ? arguments.matrices[kD] : matrix(kC, footprint.reads);
  }
  check_apart(footprint.writes, "D", footprint.reads);

  if (operands.workspace_bytes != 0) {
    const AddressSet workspace(operands.workspace, operands.workspace_bytes);
    check_apart(workspace, "the workspace", footprint.reads);
    check_apart(workspace, "the workspace", footprint.writes);
    poison(memory.bytes(operands.workspace, operands.workspace_bytes, device).first(scratch_bytes));
    footprint.writes.add(AddressSet(operands.workspace, scratch_bytes));
  }
  for (int32_t index = 0; index < problem.layouts[kD].batch; ++index) {
    (problem.description.is_double() ? multiply<double> : multiply<float>)(problem, arguments,
                                                                           index);
  }
  return footprint;
}

}  // namespace simulator::cublas
