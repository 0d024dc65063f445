#pragma once

// Calls as cuDNN is told of them. The strides of axes of size one mean nothing to Tarry, but the
// library picks its engines by them.

#include <cstdint>
#include <optional>
#include <vector>

#include "graph/call.h"

namespace tarry::runtime::cuda::cudnn {

graph::Layout channels_last(const Dims& sizes);

/// With two spatial axes or three, since the library has few engines for one. Nothing unless each
/// tensor is dense, with its channels first or last.
std::optional<graph::Call> describe_convolution(const graph::Call& call);

/// A call of attention, as the launches of one plan.
struct Pieces {
  /// Where one tensor of a piece lies.
  struct Place {
    /// Which of the whole call's addresses it is counted from.
    size_t address = 0;
    int64_t first_byte = 0;
    /// From one piece to the next, along the samples and along the heads.
    int64_t sample_bytes = 0;
    int64_t head_bytes = 0;
  };

  /// Of one piece, with its gradients apart.
  graph::Call call;
  /// For each of that call's addresses.
  std::vector<Place> places;
  int64_t along_samples = 1;
  int64_t along_heads = 1;
};

/// Nothing if the library cannot read or write some tensor as it lies.
std::optional<Pieces> describe_attention(const graph::Call& call);

}  // namespace tarry::runtime::cuda::cudnn
