#pragma once

#include <array>
#include <vector>

#include "graph/call.h"
#include "graph/convolution.h"
#include "runtime/cpu/gemm/contraction.h"

namespace tarry::runtime::cpu {

/// A window that slides over a *source*, which is the image, or the output if the image is
/// computed.
struct Sweep {
  /// Over one group's channels.
  Windows windows;
  /// Where each of its taps lies in a filter.
  graph::Layout taps;
  /// The pixel of the other tensor that goes with each sample and place.
  graph::Layout places;
};

/// A call of a convolution over at most three axes, on dense tensors whose channels are last. Its
/// plans take the source first, and then the weight, or the output if the weight is computed.
struct ConvolutionShape {
  using Part = graph::Convolution::Part;
  static constexpr size_t kMaxRank = 3;

  explicit ConvolutionShape(const graph::Call& call);

  static graph::Layout channels_last(const Dims& sizes);
  graph::Layout layout_of(Part part) const { return channels_last(form.sizes[part]); }
  int64_t cost() const { return graph::numel(form.sizes[Part::kOutput]) * taps * channels; }

  /// Under a stride, the image's pixels fall in *phases* by their remainders. Each phase is met by
  /// taps of its own, and has its own sweep. One that no tap meets has none.
  std::vector<Sweep> sweeps() const;
  /// With only its dtypes and its bias.
  Contraction blank_contraction() const;

  graph::Convolution form;
  /// The first operand of a plan, and the second.
  std::array<Part, 2> operands;
  /// By Part.
  std::array<Dtype, 3> stored{};
  Dtype operand_dtype;
  Dtype result_dtype;
  bool has_bias;
  /// In one group.
  int64_t channels;
  int64_t filters;
  int64_t taps;
};

}  // namespace tarry::runtime::cpu
