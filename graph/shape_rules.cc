#include "graph/shape_rules.h"

#include <algorithm>
#include <cstdlib>

#include "graph/fail.h"

namespace tarry::graph {
namespace {

void check_inside(std::string_view caller, const Type& base, const Layout& layout) {
  if (layout.strides.size() != layout.rank()) {
    fail("{}: the sizes {} and the strides {} differ in rank", caller, layout.sizes,
         layout.strides);
  }
  // Bounding each axis first keeps span() from overflowing.
  const int64_t count = base.numel();
  bool inside = layout.offset >= 0 && layout.offset < count;
  for (size_t axis = 0; axis < layout.rank(); ++axis) {
    if (layout.sizes[axis] <= 1) continue;
    const int64_t longest = count / (layout.sizes[axis] - 1);
    inside = inside && layout.strides[axis] >= -longest && layout.strides[axis] <= longest;
  }
  if (!inside || layout.span().begin < 0 || layout.span().end > count) {
    fail("{}: sizes {} with strides {} at offset {} reach outside {} elements", caller,
         layout.sizes, layout.strides, layout.offset, count);
  }
}

}  // namespace

void check_sizes(std::string_view caller, const Dims& sizes) {
  int64_t count = 1;
  for (const int64_t size : sizes) {
    if (size < 0) fail("{}: a size is negative: {}", caller, sizes);
    if (__builtin_mul_overflow(count, std::max<int64_t>(size, 1), &count) || count > kMaxElements) {
      fail("{}: the sizes {} give more than {} elements", caller, sizes, kMaxElements);
    }
  }
}

size_t resolve_axis(std::string_view caller, int64_t axis, size_t rank) {
  return rank == 0 && (axis == 0 || axis == -1) ? 0 : resolve_real_axis(caller, axis, rank);
}

size_t resolve_real_axis(std::string_view caller, int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  if (axis < -count || axis >= count) {
    fail("{}: axis {} is out of range for a tensor of {} dimensions", caller, axis, rank);
  }
  return axis < 0 ? axis + count : axis;
}

Dims broadcast_sizes(std::string_view caller, const Dims& a, const Dims& b) {
  if (a == b) return a;
  const Dims& shorter = a.size() < b.size() ? a : b;
  Dims result = a.size() < b.size() ? b : a;
  const size_t added = result.size() - shorter.size();
  for (size_t axis = 0; axis < shorter.size(); ++axis) {
    int64_t& size = result[added + axis];
    if (size == 1) size = shorter[axis];
    if (shorter[axis] != 1 && shorter[axis] != size) {
      fail("{}: the shapes do not broadcast: {} and {}", caller, a, b);
    }
  }
  check_sizes(caller, result);
  return result;
}

void check_domain(std::string_view caller, Op op, Dtype dtype) {
  const Category category = info(dtype).category;
  const Domain domain = info(op).domain;
  if (domain == Domain::Number && category == Category::Bool) {
    fail("{}: expected a numeric dtype, got {}", caller, dtype);
  }
  if (domain == Domain::Integer && category != Category::Integer) {
    fail("{}: expected an integer dtype, got {}", caller, dtype);
  }
  if (domain == Domain::Float && category != Category::Float) {
    fail("{}: expected a floating-point dtype, got {}", caller, dtype);
  }
}

void check_same_dtype(std::string_view caller, const Type& a, const Type& b) {
  if (a.dtype != b.dtype) fail("{}: the dtypes differ: {} and {}", caller, a.dtype, b.dtype);
}

void check_precision(std::string_view caller, Dtype operands, Precision precision, Dtype result) {
  if (precision.accumulator != widened(operands))
    fail("{}: {} accumulates in {}, got {}", caller, operands, widened(operands),
         precision.accumulator);
  if (result != operands && result != precision.accumulator)
    fail("{}: operands of {} cannot give a result of {}", caller, operands, result);
}

void check_elementwise(Op op, std::span<const Type> operands, const Type& result) {
  const OpInfo& row = info(op);
  if (!is_elementwise(op)) fail("{}: not an elementwise op", row.name);
  if (operands.size() != row.arity) {
    fail("{}: expected {} operands, got {}", row.name, row.arity, operands.size());
  }
  for (const Type& operand : operands) {
    if (operand.sizes != result.sizes) {
      fail("{}: the shapes differ: {} and {}", row.name, operand.sizes, result.sizes);
    }
  }
  if (row.kind == Kind::Selection) {
    if (operands[0].dtype != kBool) {
      fail("{}: the condition must be bool, got {}", row.name, operands[0].dtype);
    }
    operands = operands.subspan(1);
  }
  for (const Type& operand : operands) check_same_dtype(row.name, operands[0], operand);
  check_domain(row.name, op, operands[0].dtype);
  const Dtype expected = elementwise_dtype(op, operands[0].dtype);
  if (row.kind != Kind::Conversion && result.dtype != expected) {
    fail("{}: the result must be {}, got {}", row.name, expected, result.dtype);
  }
}

void check_view(const Type& base, const Layout& layout) { check_inside("view", base, layout); }

void check_update(const Type& base, const Type& values, const Layout& layout) {
  check_same_dtype("update", base, values);
  check_inside("update", base, layout);
  if (!layout.is_injective()) {
    fail("update: sizes {} with strides {} write an element twice", layout.sizes, layout.strides);
  }
}

Type reduce_type(std::string_view caller, Op op, const Type& operand, int64_t first, int64_t last) {
  if (info(op).kind != Kind::Reduction) fail("{}: not a reduction", caller);
  check_domain(caller, op, operand.dtype);
  if (first < 0 || first >= last || last > std::ssize(operand.sizes)) {
    fail("{}: [{}, {}) is not a range of the axes of {}", caller, first, last, operand.sizes);
  }
  Type result = operand;
  std::fill(result.sizes.begin() + first, result.sizes.begin() + last, 1);
  return result;
}

Type matmul_type(std::string_view caller, const Type& a, const Type& b) {
  check_same_dtype(caller, a, b);
  check_domain(caller, Op::Matmul, a.dtype);
  const size_t rank = a.sizes.size();
  if (rank < 2 || b.sizes.size() != rank ||
      !std::equal(a.sizes.begin(), a.sizes.end() - 2, b.sizes.begin())) {
    fail("{}: expected matrices with the same leading sizes: {} by {}", caller, a.sizes, b.sizes);
  }
  if (a.sizes[rank - 1] != b.sizes[rank - 2]) {
    fail("{}: the inner sizes differ: {} by {}", caller, a.sizes, b.sizes);
  }
  Type result = a;
  result.sizes.back() = b.sizes.back();
  check_sizes(caller, result.sizes);
  return result;
}

Type gather_type(std::string_view caller, const Type& source, const Type& index, int64_t axis) {
  if (index.dtype != kInt64) fail("{}: indices must be int64, got {}", caller, index.dtype);
  if (axis < 0 || axis >= std::ssize(source.sizes)) {
    fail("{}: axis {} is out of range for {}", caller, axis, source.sizes);
  }
  if (index.sizes.size() != source.sizes.size() ||
      with_erased(index.sizes, axis) != with_erased(source.sizes, axis)) {
    fail("{}: indices of shape {} do not match {} outside axis {}", caller, index.sizes,
         source.sizes, axis);
  }
  if (source.sizes[axis] == 0 && index.numel() > 0) {
    fail("{}: axis {} of {} has nothing to index", caller, axis, source.sizes);
  }
  return {.dtype = source.dtype, .sizes = index.sizes};
}

Type scatter_type(std::string_view caller, Op op, const Type& base, const Type& index,
                  const Type& values, int64_t axis) {
  check_same_dtype(caller, base, values);
  check_domain(caller, op, base.dtype);
  if (gather_type(caller, base, index, axis) != values) {
    fail("{}: expected values of shape {}, got {}", caller, index.sizes, values.sizes);
  }
  return base;
}

}  // namespace tarry::graph
