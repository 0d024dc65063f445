#include "tests/programs/expressions.h"

#include <array>
#include <cmath>
#include <limits>

#include "graph/layout.h"
#include "tests/programs/op_list.h"

namespace tarry::test {
namespace {

using graph::Category;
using graph::Domain;

constexpr auto kSizes = std::to_array<int64_t>({1, 2, 3, 4, 5, 8, 9, 16, 17, 33});
/// Beyond this, a tensor is cut down before an op that could multiply its size.
constexpr int64_t kManyElements = 1500;
constexpr int64_t kMaxAxes = 4;

bool is_within(Domain domain, Dtype dtype) {
  const Category category = graph::info(dtype).category;
  if (domain == Domain::Integer) return category == Category::Integer;
  if (domain == Domain::Float) return category == Category::Float;
  return domain == Domain::Any || category != Category::Bool;
}

/// As C++ writes it.
std::string braced(const Dims& dims) { return fmt::format("{{{}}}", fmt::join(dims, ", ")); }

Term reshaped(const Term& x, const Dims& shape) {
  if (x.value.sizes() == shape) return x;
  return term(x.value.reshape(shape), "{}.reshape({})", x.text, braced(shape));
}

Term expanded(const Term& x, const Dims& shape) {
  if (x.value.sizes() == shape) return x;
  return term(x.value.expand(shape), "{}.expand({})", x.text, braced(shape));
}

Term transposed(const Term& x, int64_t a, int64_t b) {
  return a == b ? x : term(x.value.transpose(a, b), "{}.transpose({}, {})", x.text, a, b);
}

}  // namespace

Expressions Expressions::within_function(Dice& dice, std::function<Term()> argument) const {
  Expressions inner(dice, std::move(argument));
  inner.length_ = length_;
  inner.scalar_ = scalar_;
  return inner;
}

int64_t Expressions::size() {
  const int64_t other = dice_.pick(kSizes);
  return dice_.one_in(2) ? length_ : other;
}

Dims Expressions::shape() {
  // Reductions are split at such sizes, and work is shared among threads.
  if (dice_.one_in(60)) return dice_.one_in(4) ? Dims{33000 + length_} : Dims{2050 + length_, 2};
  if (dice_.one_in(4)) return {size()};
  if (dice_.one_in(4)) return {1 + dice_.below(3), size(), 1 + dice_.below(9)};
  return {size(), size()};
}

Dtype Expressions::dtype(Domain domain) {
  while (true) {
    const Dtype dtype = dice_.one_in(2) ? kFloat32 : dice_.pick(graph::kDtypes).dtype;
    if (is_within(domain, dtype)) return dtype;
  }
}

Term Expressions::uploaded(const Dims& shape, Dtype dtype) {
  using Limits = std::numeric_limits<double>;
  constexpr std::array kExtremes = {Limits::quiet_NaN(),
                                    Limits::infinity(),
                                    -Limits::infinity(),
                                    -0.0,
                                    1e-7,
                                    -128.0,
                                    255.0,
                                    65504.0,
                                    -0x1p31,
                                    1e30};
  const bool has_extremes = dice_.one_in(16) && !parameter_.defined();
  // The program's later choices do not depend on how many elements there are.
  Dice data(dice_.bits());
  std::vector<double> values(graph::numel(shape));
  for (double& value : values) {
    value = static_cast<double>(dtype == kBool ? data.below(2) : data.below(17) - 8);
    if (graph::is_float(dtype)) value /= 4;
    if (has_extremes && data.one_in(8)) value = data.pick(kExtremes);
  }
  return term(tensor(values, shape, dtype), "{}({}, {})", has_extremes ? "extremes" : "tensor",
              braced(shape), dtype);
}

Term Expressions::indices(const Dims& shape, int64_t bound) {
  if (dice_.one_in(4)) return term(randint(bound, shape), "randint({}, {})", bound, braced(shape));
  Dice data(dice_.bits());
  std::vector<int64_t> values(graph::numel(shape));
  for (int64_t& value : values) value = data.below(bound);
  return term(tensor(values, shape), "indices({}, {})", braced(shape), bound);
}

Term Expressions::fresh(const Dims& shape, Dtype dtype) {
  Term x = [&] {
    const int64_t count = graph::numel(shape);
    // clang-format off
    switch (dice_.below(20)) {
      case 0:  return term(zeros(shape, dtype), "zeros({}, {})", braced(shape), dtype);
      case 1:  return term(ones(shape, dtype), "ones({}, {})", braced(shape), dtype);
      case 2:  return term(full(shape, 2.5, dtype), "full({}, 2.5, {})", braced(shape), dtype);
      case 3:  return converted(reshaped(term(arange(count), "arange({})", count), shape), dtype);
      case 4:  return converted(term(randn(shape), "randn({})", braced(shape)), dtype);
      default: return uploaded(shape, dtype);
    }
    // clang-format on
  }();
  if (!graph::is_float(dtype)) return x;
  if (parameter_.defined()) {
    const Term direction = uploaded(shape, dtype);
    return term(x.value.add_(direction.value * parameter_), "{}.add_({} * t)", x.text,
                direction.text);
  }
  if (dice_.one_in(2)) return x;
  return term(x.value.requires_grad_(), "{}.requires_grad_()", x.text);
}

Term Expressions::converted(const Term& x, Dtype dtype) {
  return x.value.dtype() == dtype ? x : term(x.value.to(dtype), "{}.to({})", x.text, dtype);
}

Term Expressions::within(Domain domain, const Term& x) {
  const Dtype other = dtype(domain);
  return is_within(domain, x.value.dtype()) ? x : converted(x, other);
}

Term Expressions::slice_of(const Term& x, int64_t axis, int64_t length) {
  const int64_t extent = x.value.size(axis);
  const int64_t step = dice_.one_in(3) && 2 * length <= extent ? 2 : 1;
  const int64_t start = dice_.below(extent - (length - 1) * step);
  const int64_t end = start + (length - 1) * step + 1;
  return term(x.value.slice(axis, start, end, step), "{}.slice({}, {}, {}, {})", x.text, axis,
              start, end, step);
}

Term Expressions::view_of(Term x) {
  while (dice_.one_in(2) && x.value.dim() > 0) {
    const int64_t axis = axis_of(x);
    const int64_t extent = x.value.size(axis);
    const int64_t kind = dice_.below(9);
    if (kind < 3) {
      x = slice_of(x, axis, 1 + dice_.below(extent));
    } else if (kind < 6) {
      x = transposed(x, axis, (axis + 1) % x.value.dim());
    } else if (kind < 7) {
      const int64_t index = dice_.below(extent);
      x = term(x.value.select(axis, index), "{}.select({}, {})", x.text, axis, index);
    } else if (kind < 8) {
      x = reshaped(
          x, dice_.one_in(2) ? Dims{x.value.numel()} : Dims{x.value.numel() / extent, extent});
    } else if (x.value.dim() < kMaxAxes && x.value.numel() < kManyElements) {
      x = expanded(x, graph::with_inserted(x.value.sizes(), 0, 2));
    }
  }
  return x;
}

/// The elements of `x`, repeated or left out to fill `shape`, and perhaps not in row-major order.
Term Expressions::recut(const Term& x, Dims shape) {
  const int64_t swapped = dice_.below(std::ssize(shape));
  const int64_t count = graph::numel(shape);
  std::swap(shape[swapped], shape.back());
  Term flat = reshaped(x, x.value.numel());
  if (x.value.numel() < count)
    flat = reshaped(expanded(flat, {count / x.value.numel() + 1, x.value.numel()}), -1);
  return transposed(reshaped(slice_of(flat, 0, count), shape), swapped, std::ssize(shape) - 1);
}

Term Expressions::partner(const Term& x, const Dims& shape, int depth) {
  Term y = derived(view_of(dice_.one_in(2) ? x : variable_()), depth - 1);
  while (y.value.dim() > std::ssize(shape)) y = term(y.value[0], "{}[0]", y.text);
  const bool may_be_fresh = dice_.one_in(2);
  for (int64_t axis = 0; axis < y.value.dim(); ++axis) {
    const int64_t wanted = shape[shape.size() - y.value.dim() + axis];
    const int64_t extent = y.value.size(axis);
    if (extent < wanted && may_be_fresh) return fresh(shape, y.value.dtype());
    if (extent != wanted) y = slice_of(y, axis, extent > wanted ? wanted : 1);
  }
  return y;
}

Term Expressions::operand(const Term& x, const Dims& shape, int depth) {
  if (dice_.one_in(3)) return fresh(shape, x.value.dtype());
  return expanded(converted(partner(x, shape, depth), x.value.dtype()), shape);
}

Term Expressions::derived(Term x, int depth) {
  for (; depth > 0 && !dice_.one_in(6); --depth) x = operation(x, depth - 1);
  return x;
}

Term Expressions::operation(Term x, int depth) {
  if (x.value.dim() == 0 || x.value.dim() > kMaxAxes) x = reshaped(x, x.value.numel());
  const int64_t kind = dice_.below(22);
  if (kind >= 20) return with_scalar(x);
  if (kind < 13) return listed(x, depth);
  if (kind < 14) return converted(x, dice_.pick(graph::kDtypes).dtype);
  if (kind < 15) return view_of(transposed(x, 0, x.value.dim() - 1));
  if (kind < 18) return indexed(x, depth);
  return layer(x, depth);
}

Term Expressions::listed(Term x, int depth) {
  const ListedOp op = dice_.pick(listed_ops());
  x = within(op.domain, x);
  const int64_t axis = axis_of(x);
  const bool is_binary = op.text.find('Y') != std::string_view::npos;
  const Term y = is_binary ? within(op.domain, partner(x, x.value.sizes(), depth)) : Term();
  std::string text;
  for (const char letter : op.text) {
    // clang-format off
    switch (letter) {
      case 'X': text += x.text; break;
      case 'Y': text += y.text; break;
      case 'D': text += std::to_string(axis); break;
      default:  text += letter;
    }
    // clang-format on
  }
  return {.value = op.apply(x.value, y.value, axis), .text = text};
}

Term Expressions::with_scalar(const Term& x) {
  // clang-format off
  switch (dice_.below(4)) {
    case 0:  return term(x.value * scalar_, "({} * s)", x.text);
    case 1:  return term(x.value + scalar_, "({} + s)", x.text);
    case 2:  return term(x.value.masked_fill(x.value > scalar_, 1), "one_above({}, s)", x.text);
    default: return term(x.value * full({}, scalar_), "({} * full({{}}, s))", x.text);
  }
  // clang-format on
}

Term Expressions::indexed(const Term& x, int depth) {
  const int64_t axis = axis_of(x);
  const int64_t extent = x.value.size(axis);
  Dims other = x.value.sizes();
  other[axis] = 1 + dice_.below(x.value.numel() / extent > kManyElements / 9 ? 1 : 9);
  const int64_t kind = dice_.below(6);
  if (kind == 3) other[axis] = most_scattered(other[axis]);
  if (kind == 0) {
    const Term y = expanded(partner(x, other, depth), other);
    return term(cat({x.value, y.value}, axis), "cat({{{}, {}}}, {})", x.text, y.text, axis);
  }
  const Term index = indices(kind == 1 ? Dims(other[axis]) : other, extent);
  if (kind < 3) {
    return term(
        kind == 1 ? x.value.index_select(axis, index.value) : x.value.gather(axis, index.value),
        "{}.{}({}, {})", x.text, kind == 1 ? "index_select" : "gather", axis, index.text);
  }
  const Term values = operand(x, other, depth);
  return term(kind == 3 ? x.value.scatter(axis, index.value, values.value)
                        : x.value.scatter_add(axis, index.value, values.value),
              "{}.{}({}, {}, {})", x.text, kind == 3 ? "scatter" : "scatter_add", axis, index.text,
              values.text);
}

Term Expressions::layer(const Term& x, int depth) {
  const int64_t kind = dice_.below(8);
  if (kind < 5) return product(within(Domain::Number, x), depth);
  const Term real = within(Domain::Float, x);
  return kind < 7 ? windowed(real, depth) : attention(real, depth);
}

Term Expressions::product(const Term& x, int depth) {
  const Term left =
      x.value.dim() == 0 || x.value.numel() > kManyElements ? recut(x, {size(), size()}) : x;
  const int64_t inner = left.value.size(-1);
  const int64_t width =
      std::min(size(), 1 + 2 * kManyElements / std::max(inner, left.value.numel() / inner));
  // Parts and transposes of a product, and sums with one, are each rewritten by the compiler.
  if (dice_.one_in(3) && graph::is_float(x.value.dtype())) {
    const Term weight = operand(left, {width, inner}, depth);
    const Term bias = operand(left, width, depth);
    return view_of(term(linear(left.value, weight.value, bias.value), "linear({}, {}, {})",
                        left.text, weight.text, bias.text));
  }
  const Term right = operand(
      left, dice_.one_in(5) && left.value.dim() < 3 ? Dims{2, inner, width} : Dims{inner, width},
      depth);
  Term y = view_of(term(matmul(left.value, right.value), "matmul({}, {})", left.text, right.text));
  if (!dice_.one_in(3)) return y;
  const Term addend = partner(left, y.value.sizes(), depth);
  return term(addend.value + y.value, "({} + {})", addend.text, y.text);
}

Term Expressions::windowed(const Term& x, int depth) {
  const int64_t groups = 1 + dice_.below(2);
  const int64_t channels = 1 + dice_.below(3);
  const int64_t filters = dice_.one_in(4) ? 9 : 1 + dice_.below(3);
  const int64_t axes = dice_.one_in(8) ? 3 : 1 + dice_.below(2);
  Dims image = {1 + dice_.below(2), groups * channels};
  Dims weight = {groups * filters, channels};
  Dims window;
  ConvOptions options{.stride = {}, .padding = {}, .dilation = {}, .groups = groups};
  for (int64_t axis = 0; axis < axes; ++axis) {
    window.push_back(1 + dice_.below(axes < 3 ? 3 : 2));
    weight.push_back(window.back());
    options.stride.push_back(1 + dice_.below(2));
    options.padding.push_back(dice_.below(window.back() / 2 + 1));
    options.dilation.push_back(dice_.one_in(4) ? 2 : 1);
    image.push_back((window.back() - 1) * options.dilation.back() + 2 +
                    (axis == axes - 1 ? size() / axes : dice_.below(3)));
  }
  const std::string steps = fmt::format("{}, {}", braced(options.stride), braced(options.padding));
  const int64_t kind = dice_.below(6);
  if (kind == 1) image[1] = weight[0];
  const Term input = recut(x, image);
  if (kind == 0) {
    const bool is_max = dice_.one_in(2);
    return term((is_max ? max_pool : avg_pool)(
                    input.value, window, {.stride = options.stride, .padding = options.padding}),
                "{}_pool({}, {}, {{{}}})", is_max ? "max" : "avg", input.text, braced(window),
                steps);
  }
  const Term w = operand(x, weight, depth);
  if (kind == 1) {
    return term(conv_transpose(input.value, w.value, {},
                               {.stride = options.stride,
                                .padding = options.padding,
                                .dilation = options.dilation,
                                .groups = groups}),
                "conv_transpose({}, {}, {{}}, {{{}, 0, {}, {}}})", input.text, w.text, steps,
                braced(options.dilation), groups);
  }
  const Term bias = dice_.one_in(2) ? operand(x, weight[0], depth) : Term{.text = "{}"};
  return term(conv(input.value, w.value, bias.value, options), "conv({}, {}, {}, {{{}, {}, {}}})",
              input.text, w.text, bias.text, steps, braced(options.dilation), groups);
}

Term Expressions::attention(const Term& x, int depth) {
  const int64_t samples = 1 + dice_.below(2);
  const int64_t shared_heads = 1 + dice_.below(2);
  const int64_t heads = shared_heads * (1 + dice_.below(2));
  // So many queries make several blocks.
  const int64_t queries = dice_.one_in(20) ? 257 : size();
  const int64_t keys = size();
  const int64_t width = 1 + dice_.below(4);
  const Term query = recut(x, {samples, heads, queries, width});
  const Term key = operand(x, {samples, shared_heads, keys, width}, depth);
  const Term value = operand(x, {samples, shared_heads, keys, 1 + dice_.below(4)}, depth);
  const Term mask = dice_.one_in(2) ? fresh({queries, keys}, dice_.one_in(2) ? kBool : kFloat32)
                                    : Term{.text = "{}"};
  const AttentionOptions options{
      .mask = mask.value, .dropout_p = dice_.one_in(4) ? 0.25 : 0, .is_causal = dice_.one_in(2)};
  return term(scaled_dot_product_attention(query.value, key.value, value.value, options),
              "scaled_dot_product_attention({}, {}, {}, {{{}, {}, {}}})", query.text, key.text,
              value.text, mask.text, options.dropout_p, options.is_causal);
}

}  // namespace tarry::test
