#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "graph/attributes.h"
#include "graph/dtype_table.h"
#include "graph/layout.h"
#include "graph/op_table.h"
#include "tarry/dims.h"

// What each primitive accepts and yields. Recording, the dialect's verifiers and the reader of
// stored graphs all call these rules. Each throws an Error that starts with `caller`.

namespace tarry::graph {

/// The most elements in one tensor. It keeps every position and byte count far inside 64 bits.
inline constexpr int64_t kMaxElements = int64_t{1} << 48;

struct Type {
  Dtype dtype = kFloat32;
  Dims sizes;

  int64_t numel() const { return graph::numel(sizes); }
  int64_t bytes() const { return numel() * info(dtype).bytes; }
  friend bool operator==(const Type&, const Type&) = default;
};

void check_sizes(std::string_view caller, const Dims& sizes);

/// Resolves an axis that may count from the end. A scalar has the axes 0 and -1, as in PyTorch.
size_t resolve_axis(std::string_view caller, int64_t axis, size_t rank);

/// The same, for ops that need the axis to exist.
size_t resolve_real_axis(std::string_view caller, int64_t axis, size_t rank);

Dims broadcast_sizes(std::string_view caller, const Dims& a, const Dims& b);

void check_domain(std::string_view caller, Op op, Dtype dtype);
void check_same_dtype(std::string_view caller, const Type& a, const Type& b);
/// 16-bit floats accumulate in float32, and every other dtype in itself.
void check_precision(std::string_view caller, Dtype operands, Precision precision, Dtype result);

/// The result's dtype when `op` computes on `dtype`.
constexpr Dtype elementwise_dtype(Op op, Dtype dtype) {
  return info(op).kind == Kind::Comparison ? kBool : dtype;
}

void check_elementwise(Op op, std::span<const Type> operands, const Type& result);
void check_view(const Type& base, const Layout& layout);
void check_update(const Type& base, const Type& values, const Layout& layout);
Type reduce_type(std::string_view caller, Op op, const Type& operand, int64_t first, int64_t last);
/// In the operands' dtype.
Type matmul_type(std::string_view caller, const Type& a, const Type& b);
Type gather_type(std::string_view caller, const Type& source, const Type& index, int64_t axis);
Type scatter_type(std::string_view caller, Op op, const Type& base, const Type& index,
                  const Type& values, int64_t axis);

}  // namespace tarry::graph
