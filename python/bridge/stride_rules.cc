#include "python/bridge/stride_rules.h"

#include <algorithm>
#include <sstream>
#include <unordered_map>

#include <ATen/ExpandUtils.h>
#include <ATen/TensorIterator.h>
#include <ATen/native/ConvUtils.h>
#include <ATen/native/TypeProperties.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_like.h>

#include "python/bridge/lowered_kernel.h"
#include "python/bridge/storage.h"

namespace tarry::python {
namespace {

using c10::DimVector;
using c10::IntArrayRef;
using c10::MemoryFormat;
using Result = ResultOfCall;
using Rule = StrideRule::Function;
using Operands = c10::SmallVector<const at::Tensor*, 4>;

const at::Tensor* tensor_in(const c10::IValue& value) {
  return value.isTensor() && value.toTensor().defined() ? &value.toTensor() : nullptr;
}

const at::Tensor& operand(const Result& result, size_t position) {
  return result.arguments[position].toTensor();
}

/// Whether no axis has a smaller stride than a later one, where a stride of zero has no say. Unlike
/// is_contiguous(), it allows gaps, and heeds axes of size one, as PyTorch's ordering does.
bool is_row_major(const at::Tensor* x) {
  const IntArrayRef sizes = x->sizes();
  const IntArrayRef strides = x->strides();
  int64_t least = 0;
  for (size_t axis = sizes.size(); axis-- > 0;) {
    if (strides[axis] == 0) continue;
    if (strides[axis] < least) return false;
    least = strides[axis] + (sizes[axis] > 1 ? 1 : 0);
  }
  return true;
}

/// `axes` go from the outermost to the innermost.
DimVector in_order(IntArrayRef sizes, IntArrayRef axes) {
  DimVector strides(sizes.size());
  int64_t stride = 1;
  for (size_t i = axes.size(); i-- > 0;) {
    strides[axes[i]] = stride;
    stride *= sizes[axes[i]];
  }
  return strides;
}

Strides in_format(IntArrayRef sizes, MemoryFormat format) {
  if (format == MemoryFormat::ChannelsLast && sizes.size() == 4)
    return in_order(sizes, {0, 2, 3, 1});
  if (format == MemoryFormat::ChannelsLast3d && sizes.size() == 5)
    return in_order(sizes, {0, 2, 3, 4, 1});
  return std::nullopt;
}

c10::ScalarType common_dtype(c10::ArrayRef<const at::Tensor*> operands) {
  at::native::ResultTypeState state;
  for (const at::Tensor* x : operands) state = at::native::update_result_type_state(*x, state);
  return at::native::result_type(state);
}

/// What a TensorIterator allocates. Of two axes, the first operand that moves along both decides
/// which is the inner. The operands from `first_promoted` on are first converted to their common
/// dtype, which makes an expanded one dense.
Strides iterating_over(c10::ArrayRef<const at::Tensor*> operands, IntArrayRef sizes,
                       size_t first_promoted = 0) {
  if (std::ranges::all_of(operands, is_row_major)) return std::nullopt;
  at::TensorIteratorConfig config;
  config.set_check_mem_overlap(false)
      .check_all_same_dtype(false)
      .check_all_same_device(false)
      .declare_static_dtype_and_device(at::kBool, torch_device())
      .add_owned_output(at::Tensor());
  const c10::ScalarType common = common_dtype(operands.slice(first_promoted));
  for (size_t i = 0; i < operands.size(); ++i) {
    const at::Tensor& given = *operands[i];
    const bool is_converted =
        i >= first_promoted && given.dim() > 0 && given.scalar_type() != common;
    const at::Tensor x = is_converted ? at::empty_like(given) : given;
    config.add_owned_const_input(x.sizes() == sizes ? x : x.expand(sizes));
  }
  return DimVector(config.build().output().strides());
}

// The rules that many operators share.

Strides row_major(const Result&) { return std::nullopt; }

/// Over every tensor among the arguments, in their order.
Strides elementwise(const Result& result) {
  Operands operands;
  for (const c10::IValue& value : result.arguments) {
    const bool is_list = result.element && value.isTensorList();
    if (const at::Tensor* x = tensor_in(is_list ? value.toListRef()[*result.element] : value))
      operands.push_back(x);
  }
  return iterating_over(operands, result.sizes);
}

Strides elementwise_if_real(const Result& result) {
  return operand(result, 0).is_complex() ? std::nullopt : elementwise(result);
}

Rule elementwise_over(const std::vector<size_t>& positions) {
  return [positions](const Result& result) {
    Operands operands;
    for (const size_t position : positions) {
      if (const at::Tensor* x = tensor_in(result.arguments[position])) operands.push_back(x);
    }
    return iterating_over(operands, result.sizes);
  };
}

/// The order of axes of `x`, as `empty_like` keeps it.
Strides following(const at::Tensor& x, IntArrayRef sizes) {
  if (x.dim() != std::ssize(sizes) || is_row_major(&x)) return std::nullopt;
  if (x.sizes() == sizes && x.is_non_overlapping_and_dense()) return DimVector(x.strides());
  return DimVector(IntArrayRef(at::infer_dense_strides(sizes, x.strides())));
}

template <size_t position>
Strides like(const Result& result) {
  return following(operand(result, position), result.sizes);
}

/// Channels-last if that operand is, and otherwise row-major.
template <size_t position>
Strides format_of(const Result& result) {
  return in_format(result.sizes, operand(result, position).suggest_memory_format());
}

// The rules of single operators.

Strides selection(const Result& result) {
  return iterating_over({&operand(result, 0), &operand(result, 1), &operand(result, 2)},
                        result.sizes, /*first_promoted=*/1);
}

/// With no distances, the gradient is `zeros_like` the points.
Strides distances_gradient(const Result& result) {
  return operand(result, 0).numel() == 0 ? like<1>(result) : std::nullopt;
}

/// With nothing to add, padding is a slice and a clone.
Strides padding(const Result& result) {
  const bool only_crops = std::ranges::all_of(result.arguments[1].toDimVector(),
                                              [](int64_t amount) { return amount <= 0; });
  return only_crops ? like<0>(result) : format_of<0>(result);
}

/// The format that all of `pieces` have, or else contiguous.
template <typename FormatOf>
MemoryFormat shared_format(c10::ArrayRef<c10::IValue> pieces, const FormatOf& format_of_piece) {
  const MemoryFormat first = format_of_piece(pieces[0].toTensor());
  const bool is_shared =
      first != MemoryFormat::Contiguous && std::ranges::all_of(pieces, [&](const auto& piece) {
        return format_of_piece(piece.toTensor()) == first;
      });
  return is_shared ? first : MemoryFormat::Contiguous;
}

MemoryFormat suggested_format(const at::Tensor& x) { return x.suggest_memory_format(); }

Strides concatenation(const Result& result) {
  return in_format(result.sizes, shared_format(result.arguments[0].toListRef(), suggested_format));
}

/// A stack is a concatenation whose axis is then split in two. If the new axis is the last, each
/// piece is given that axis first.
Strides stacking(const Result& result) {
  const c10::ArrayRef<c10::IValue> pieces = result.arguments[0].toListRef();
  const int64_t rank = std::ssize(result.sizes);
  const int64_t axis = c10::maybe_wrap_dim(result.arguments[1].toInt(), rank);
  if (axis == rank - 1) {
    return in_format(result.sizes, shared_format(pieces, [](const at::Tensor& x) {
                       return is_row_major(&x) ? MemoryFormat::Contiguous
                                               : x.unsqueeze(-1).suggest_memory_format();
                     }));
  }
  DimVector joined(pieces[0].toTensor().sizes());
  joined[axis] *= result.sizes[axis];
  Strides strides = in_format(joined, shared_format(pieces, suggested_format));
  if (strides) strides->insert(strides->begin() + axis, (*strides)[axis] * result.sizes[axis + 1]);
  return strides;
}

/// Indexing iterates over the source, which stands still along the indices' axes, and over each
/// index, which moves only along those. A mask has one such axis, and so no say in their order.
Strides indexing(const Result& result) {
  const at::Tensor& source = operand(result, 0);
  Operands indices;
  DimVector kept_strides;
  int64_t axis = 0;
  // The indices' axes take the place of those indexed, or come first if those are not adjacent.
  std::optional<size_t> first;
  for (const c10::IValue& value : result.arguments[1].toListRef()) {
    const at::Tensor* index = tensor_in(value);
    if (index == nullptr) {
      kept_strides.push_back(source.stride(axis++));
      continue;
    }
    first = first.value_or(kept_strides.size()) == kept_strides.size() ? kept_strides.size() : 0;
    const bool is_mask = index->scalar_type() == at::kBool || index->scalar_type() == at::kByte;
    axis += is_mask ? index->dim() : 1;
    if (!is_mask) indices.push_back(index);
  }
  if (is_row_major(&source) && std::ranges::all_of(indices, is_row_major)) return std::nullopt;
  kept_strides.append(source.strides().begin() + axis, source.strides().end());

  const size_t start = first.value_or(0);
  const IntArrayRef picked = result.sizes.slice(start, result.sizes.size() - kept_strides.size());
  kept_strides.insert(kept_strides.begin() + start, picked.size(), 0);
  std::vector<at::Tensor> views = {source.as_strided(result.sizes, kept_strides)};
  for (const at::Tensor* index : indices) {
    DimVector strides(result.sizes.size(), 0);
    std::ranges::copy(index->expand(picked).strides(), strides.begin() + start);
    views.push_back(index->as_strided(result.sizes, strides));
  }
  Operands operands;
  for (const at::Tensor& view : views) operands.push_back(&view);
  return iterating_over(operands, result.sizes, /*first_promoted=*/operands.size());
}

/// A tensor with an axis of size one may be dense in two formats, and then contiguous wins.
template <size_t input>
Strides batch_norm(const Result& result) {
  const at::Tensor& x = operand(result, input);
  if (x.is_contiguous()) return std::nullopt;
  const MemoryFormat last =
      x.dim() == 5 ? MemoryFormat::ChannelsLast3d : MemoryFormat::ChannelsLast;
  return in_format(result.sizes, x.is_contiguous(last) ? last : x.suggest_memory_format());
}

/// One volume with no axis of samples keeps its channels last if the first operand has them so.
template <size_t input>
Strides volume_pooling(const Result& result) {
  if (result.sizes.size() == 5) return format_of<input>(result);
  const at::Tensor& x = operand(result, 0);
  if (x.is_contiguous() || !x.unsqueeze(0).is_contiguous(MemoryFormat::ChannelsLast3d))
    return std::nullopt;
  return in_order(result.sizes, {1, 2, 3, 0});
}

/// Whether PyTorch would give oneDNN the convolution of these arguments, which start at the input.
bool goes_to_onednn(c10::ArrayRef<c10::IValue> arguments) {
  const auto stand_in = [&](size_t position) {
    const at::Tensor& x = arguments[position].toTensor();
    return at::empty({}, x.scalar_type()).expand(x.sizes());
  };
  const auto list = [&](size_t position) { return arguments[position].toSymIntVector(); };
  const at::native::ConvBackend backend = at::native::select_conv_backend(
      stand_in(0), stand_in(1), std::nullopt, list(3), list(4), list(5), arguments[6].toBool(),
      list(7), arguments[8].toSymInt(), std::nullopt);
  return backend == at::native::ConvBackend::Mkldnn ||
         backend == at::native::ConvBackend::MkldnnTranspose;
}

/// The output and both gradients are channels-last if the input or the weight is. In one dimension
/// only the weight counts, and in three only oneDNN keeps the format.
template <size_t input>
Strides convolution(const Result& result) {
  const at::Tensor& weight = operand(result, input + 1);
  if (weight.dim() == 3) {
    if (is_row_major(&weight) || suggested_format(weight.unsqueeze(2)) == MemoryFormat::Contiguous)
      return std::nullopt;
    return in_order(result.sizes, {0, 2, 1});
  }
  Strides strides = format_of<input>(result);
  if (!strides) strides = format_of<input + 1>(result);
  if (strides && weight.dim() == 5 && !goes_to_onednn(result.arguments.slice(input)))
    return std::nullopt;
  return strides;
}

/// Whether the CPU has a fused kernel for the attention of these arguments, which start at the
/// query. It composes any other from matmuls.
bool is_fused_attention(c10::ArrayRef<c10::IValue> arguments, double dropout_rate) {
  const at::Tensor* mask = tensor_in(arguments[3]);
  const int64_t width = arguments[0].toTensor().size(3);
  const auto has_dense_rows = [&](const c10::IValue& x) {
    return x.toTensor().size(3) == width && x.toTensor().stride(3) == 1;
  };
  return dropout_rate == 0 && std::ranges::all_of(arguments.slice(0, 3), has_dense_rows) &&
         (mask == nullptr || (!mask->requires_grad() && (mask->dim() == 2 || mask->dim() == 4)));
}

Strides attention(const Result& result) {
  return is_fused_attention(result.arguments, result.arguments[4].toDouble()) ? like<0>(result)
                                                                              : std::nullopt;
}

/// A float is scaled by an integer in one kernel. Anything else is multiplied by a power of two,
/// which is row-major if its base is a number, as it is beside float32 and integers.
Strides scaling_by_power(const Result& result) {
  const at::Tensor& x = operand(result, 0);
  const at::Tensor& exponent = operand(result, 1);
  if (x.is_floating_point() && !exponent.is_floating_point())
    return iterating_over({&x, &exponent}, result.sizes, /*first_promoted=*/2);
  const bool is_of_number = !x.is_floating_point() || x.scalar_type() == at::kFloat;
  const at::Tensor power =
      at::empty_like(exponent, exponent.is_floating_point() ? exponent.scalar_type() : at::kFloat,
                     is_of_number ? MemoryFormat::Contiguous : MemoryFormat::Preserve);
  return iterating_over({&x, &power}, result.sizes);
}

/// The fused kernel puts the heads inside the positions. The matmuls leave the key's gradient
/// transposed, unless it is then summed over a group of heads.
Strides attention_gradient(const Result& result) {
  if (is_fused_attention(result.arguments.slice(1), result.arguments[12].toDouble()))
    return result.position < 3 ? Strides(in_order(result.sizes, {0, 2, 1, 3})) : std::nullopt;
  if (result.position != 1 || result.sizes[1] != operand(result, 1).size(1)) return std::nullopt;
  return in_order(result.sizes, {0, 1, 3, 2});
}

/// By the name of an overload, or else of its operator. One that is not here is `elementwise` if
/// PyTorch tags it as pointwise, and otherwise `row_major`. Many `out=` forms lack that tag.
std::unordered_map<std::string, Rule> make_table() {
  const std::initializer_list<std::pair<const char*, Rule>> rows = {
      {"_batch_norm_with_update.out _native_batch_norm_legit.no_stats_out "
       "_native_batch_norm_legit.out masked_fill mvlgamma.out "
       "native_batch_norm.out pow.Scalar pow.Scalar_out stack.out",
       row_major},
      {"elu elu_backward floor_divide gelu gelu_backward hardshrink hardshrink_backward "
       "hardsigmoid "
       "hardsigmoid_backward hardswish hardswish_backward hardtanh hardtanh_backward "
       "huber_loss.out leaky_relu mish mse_loss smooth_l1_loss softplus softplus_backward "
       "softshrink softshrink_backward threshold",
       elementwise},
      {"complex polar", elementwise},
      {"abs.out angle", elementwise_if_real},
      {"addr", elementwise_over({0})},
      {"nonzero", [](const Result& result) -> Strides { return in_order(result.sizes, {1, 0}); }},
      {"soft_margin_loss_backward", like<2>},
      {"leaky_relu_backward rsub threshold_backward", elementwise_over({1, 0})},
      {"_prelu_kernel_backward huber_loss_backward.out mse_loss_backward.grad_input "
       "smooth_l1_loss_backward.grad_input",
       elementwise_over({1, 2, 0})},
      {"_prelu_kernel _unsafe_index_put binary_cross_entropy flip glu huber_loss "
       "index_put log_sigmoid_backward native_dropout sort",
       like<0>},
      {"binary_cross_entropy_backward log_sigmoid_backward.grad_input", like<1>},
      {"_adaptive_avg_pool2d adaptive_max_pool2d avg_pool2d channel_shuffle "
       "max_pool2d_with_indices max_unpool2d native_group_norm pixel_shuffle pixel_unshuffle "
       "reflection_pad2d reflection_pad3d replication_pad2d replication_pad3d "
       "_upsample_bicubic2d_aa _upsample_bilinear2d_aa _upsample_bilinear2d_aa_backward "
       "_upsample_nearest_exact2d _upsample_nearest_exact2d_backward _upsample_nearest_exact3d "
       "upsample_bicubic2d upsample_bilinear2d upsample_bilinear2d_backward upsample_nearest2d "
       "upsample_nearest2d_backward upsample_nearest3d upsample_trilinear3d "
       "upsample_trilinear3d_backward",
       format_of<0>},
      {"_adaptive_avg_pool2d_backward adaptive_max_pool2d_backward avg_pool2d_backward "
       "max_pool2d_with_indices_backward native_group_norm_backward reflection_pad2d_backward "
       "reflection_pad3d_backward replication_pad2d_backward replication_pad3d_backward",
       format_of<1>},
      {"where", selection},
      {"ldexp", scaling_by_power},
      {"_cdist_backward", distances_gradient},
      {"constant_pad_nd", padding},
      {"cat", concatenation},
      {"stack", stacking},
      {"_unsafe_index index", indexing},
      {"_batch_norm_with_update _native_batch_norm_legit native_batch_norm", batch_norm<0>},
      {"batch_norm_backward native_batch_norm_backward", batch_norm<1>},
      {"max_pool3d_with_indices", volume_pooling<0>},
      {"max_pool3d_with_indices_backward", volume_pooling<1>},
      {"_convolution convolution convolution_overrideable", convolution<0>},
      {"convolution_backward", convolution<1>},
      {"_scaled_dot_product_fused_attention_overrideable", attention},
      {"_scaled_dot_product_fused_attention_overrideable_backward", attention_gradient},
  };
  std::unordered_map<std::string, Rule> table;
  for (const auto& [operators, rule] : rows) {
    std::istringstream names(operators);
    for (std::string name; names >> name;) table.emplace("aten::" + name, rule);
  }
  return table;
}

const Rule* rule_of(const c10::OperatorHandle& op) {
  // These are never destroyed, because a kernel may run until the process ends.
  static const auto& table = *new auto(make_table());
  static const auto* const pointwise = new Rule(elementwise);
  // An `out=` form that PyTorch generates resizes its `out`, and copies the result there.
  if (op.hasTag(at::Tag::generated) && out_count(op.schema()) > 0) return nullptr;
  const c10::OperatorName& name = op.operator_name();
  for (const std::string& key : {name.name + "." + name.overload_name, name.name}) {
    if (const auto row = table.find(key); row != table.end()) return &row->second;
  }
  return name.name.starts_with(kForeach) || op.hasTag(at::Tag::pointwise) ? pointwise : nullptr;
}

}  // namespace

StrideRule::StrideRule(const c10::OperatorHandle& op) : function_(rule_of(op)) {}

Strides StrideRule::operator()(const ResultOfCall& result) const {
  if (function_ == nullptr || result.sizes.size() < 2 || std::ranges::count(result.sizes, 0) > 0)
    return std::nullopt;
  return (*function_)(result);
}

}  // namespace tarry::python
