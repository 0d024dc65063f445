#pragma once

#include <functional>
#include <initializer_list>
#include <string_view>

#include "graph/attention.h"
#include "graph/collective.h"
#include "graph/convolution.h"
#include "graph/op_table.h"
#include "graph/routine.h"
#include "graph/scan.h"
#include "graph/sort.h"
#include "lazy/recording/operand.h"
#include "lazy/recording/tensor_impl.h"

// Records the graph's primitives on tensors. These check shapes, broadcast and convert, but know
// nothing of autograd. `caller` is the user's op, for errors.

namespace tarry::lazy {

graph::Word word_of(Scalar value, Dtype dtype);

/// The dtype that an op on `operands` computes in, by PyTorch's rules.
Dtype promoted_dtype(std::string_view caller, std::initializer_list<Operand> operands);

inline void check_broadcasts(std::string_view caller, const Dims& from, const Dims& to) {
  if (from != to && graph::broadcast_sizes(caller, to, from) != to)
    fail("{}: the shape {} does not broadcast to {}", caller, from, to);
}

namespace record {

/// A new tensor with a number in every element.
Tensor fill(std::string_view caller, Session& session, const Operand& number,
            const graph::Type& type);

/// A new tensor holding `source`, broadcast to `type`'s sizes and converted to its dtype. It shares
/// the source's node, so the cut makes a copy only if both are still alive.
Tensor copy(std::string_view caller, const Tensor& source, const graph::Type& type);

Tensor iota(Session& session, const Dims& sizes);

/// An elementwise op. All operands but a condition are converted to `dtype`. One must be a tensor.
Tensor map(std::string_view caller, graph::Op op, Dtype dtype,
           std::initializer_list<Operand> operands);

/// Reduces the axes `[first, last)`, which must not be empty. The result is counted in `sizes`.
Tensor reduce(std::string_view caller, graph::Op op, const Tensor& x, size_t first, size_t last,
              const Dims& sizes);

/// The result has the operands' dtype, or float32 if they are 16-bit floats.
Tensor matmul(std::string_view caller, const Tensor& a, const Tensor& b, Dtype result);
Tensor gather(std::string_view caller, const Tensor& source, const Tensor& index, size_t axis);
/// `op` is Scatter or ScatterAdd.
Tensor scatter(std::string_view caller, graph::Op op, const Tensor& base, const Tensor& index,
               const Tensor& values, size_t axis);

/// The first `count` positions of each line.
Tensor sort(std::string_view caller, graph::Sort form, const Tensor& keys, int64_t count);
/// `starts` may be undefined.
Tensor scan(std::string_view caller, graph::Scan form, const Tensor& terms,
            const Tensor& starts = {});

// These two set the form's precision themselves.
Tensor convolve(std::string_view caller, graph::Convolution form, const Tensor& first,
                const Tensor& second, Dtype result);
/// `tensors` are the primitive's operands, less the scale and the rate. If one of them is empty,
/// this only checks their shapes, and returns nothing.
std::vector<Tensor> attention(std::string_view caller, graph::Attention form,
                              const std::vector<Tensor>& tensors, double scale, double rate);

std::vector<Tensor> routine(graph::Op op, const graph::Routine& form,
                            const std::vector<Tensor>& operands);

/// Its result, of those sizes. The current stream must be the default one. `tag` is called as the
/// node goes on the tape, so that tags are in the tape's order.
Tensor collective(const graph::Collective& form, const Tensor& buffer, const Dims& sizes,
                  const std::function<graph::Word()>& tag);

/// Gives the storage of `target` a new value, with `source` in the elements that `target` views.
void write(std::string_view caller, const Tensor& target, const Operand& source);

}  // namespace record
}  // namespace tarry::lazy
