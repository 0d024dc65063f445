#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "graph/dtype_table.h"
#include "graph/layout.h"
#include "runtime/cpu/gemm/windows.h"
#include "runtime/matmul_shape.h"

namespace tarry::runtime::cpu {

/// A batch of matrices in memory. Each is made of *runs* of consecutive elements.
struct Matrices {
  Dtype stored = kFloat32;
  /// The first element of each matrix, and from there that of each run.
  graph::Layout batch;
  graph::Layout runs;
  /// If set, the runs are its rows, and `runs` has their corners unless they are padded.
  std::optional<Windows> windows;
  /// For an operand: whether a run goes along the depth, or across it.
  bool along_depth = true;

  int64_t element_bytes() const { return graph::info(stored).bytes; }
  /// Whether the runs are in memory, step() bytes apart.
  bool is_regular() const { return !windows && runs.rank() <= 1; }
  int64_t step() const { return runs.rank() == 0 ? 0 : runs.strides[0] * element_bytes(); }
  /// In bytes.
  int64_t start_of(int64_t matrix) const {
    return (batch.offset +
            (batch.rank() == 1 ? matrix * batch.strides[0] : position_of(batch, matrix))) *
           element_bytes();
  }

  /// The addresses of some runs in a row, each moved on to one of its elements.
  template <typename Byte>
  void locate(Byte* matrix, int64_t first_run, int64_t element, std::span<Byte*> addresses) const {
    const int64_t bytes = element_bytes();
    const int64_t inner = runs.rank() == 0 ? 1 : runs.sizes.back();
    const int64_t inner_step = runs.rank() == 0 ? 0 : runs.strides.back() * bytes;
    for (size_t i = 0; i < addresses.size();) {
      const int64_t run = first_run + static_cast<int64_t>(i);
      const bool is_flat = runs.rank() <= 1;
      int64_t at = (is_flat ? run * inner_step : position_of(runs, run) * bytes) + element * bytes;
      for (int64_t left = is_flat ? inner : inner - run % inner; left > 0 && i < addresses.size();
           --left, at += inner_step)
        addresses[i++] = matrix + at;
    }
  }
};

/// Where a call's tensors start. The bias may be null.
struct Tensors {
  const std::byte* first;
  const std::byte* second;
  const std::byte* bias;
  std::byte* result;

  /// From those of its operands and then its result.
  static Tensors of(std::span<std::byte* const> all) {
    return {all[0], all[1], all.size() > 3 ? all[2] : nullptr, all.back()};
  }
};

/// For each matrix of a batch, `result [rows, columns] = lhs [rows, depth] rhs [depth, columns]`.
/// It is a matmul, or a convolution or a part of one.
struct Contraction {
  Matrices lhs;
  Matrices rhs;
  /// Its runs are its rows.
  Matrices result;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
  /// What the operands and the result are rounded to, if they are stored in float32.
  Dtype operand_dtype = kFloat32;
  Dtype result_dtype = kFloat32;
  /// Each sum is finished, and then added to what the result holds.
  bool accumulates = false;
  bool has_bias = false;
  /// From one matrix's bias to the next one's, in elements.
  int64_t bias_step = 0;
  /// For sums that must be more exact than usual, in units. It is a multiple of four.
  std::optional<int64_t> longest_chain;
  /// Whether lhs is the second of the tensors.
  bool is_swapped = false;

  int64_t count() const { return result.batch.numel(); }
  void swap_operands() {
    std::swap(lhs, rhs);
    is_swapped = !is_swapped;
  }

  /// Where one matrix of each starts.
  const std::byte* lhs_in(const Tensors& tensors, int64_t matrix) const {
    return (is_swapped ? tensors.second : tensors.first) + lhs.start_of(matrix);
  }
  const std::byte* rhs_in(const Tensors& tensors, int64_t matrix) const {
    return (is_swapped ? tensors.first : tensors.second) + rhs.start_of(matrix);
  }
  std::byte* result_in(const Tensors& tensors, int64_t matrix) const {
    return tensors.result + result.start_of(matrix);
  }
};

}  // namespace tarry::runtime::cpu
