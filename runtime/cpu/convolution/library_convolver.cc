#include "runtime/cpu/convolution/library_convolver.h"

#include <algorithm>
#include <cstring>

#include <llvm/Support/MathExtras.h>

#include "graph/fail.h"
#include "runtime/cpu/openmp_pool.h"

namespace tarry::runtime::cpu {
namespace {

using graph::Convolution;
using Description = dnnl::memory::desc;

constexpr int64_t kAlignment = 64;
/// oneDNN plans in 32-bit arithmetic.
constexpr double kMaxElements = INT32_MAX / sizeof(float);
constexpr auto kFloat = dnnl::memory::data_type::f32;

/// By the part that is computed, and then by part.
constexpr std::array<std::array<int, 3>, 3> kRoles = {{
    {DNNL_ARG_DIFF_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DIFF_DST},
    {DNNL_ARG_SRC, DNNL_ARG_DIFF_WEIGHTS, DNNL_ARG_DIFF_DST},
    {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST},
}};

/// Whether the library is right with this axis's padding. Its kernels count on every place of the
/// window to meet the image. In version 2.6, the weight's kernel for AVX-512 also miscounts the
/// places that meet the padding, if that is wide or the window overhangs both ends of the image.
/// It then gives wrong sums, crashes or hangs, on any of the three axes.
bool handles_padding(const Convolution& form, size_t axis) {
  const int64_t padding = form.padding[axis];
  return padding < form.reach(axis) &&
         form.dilation[axis] <= form.sizes[Convolution::kImage][axis + 2] &&
         (form.computed != Convolution::kWeight || padding <= 1);
}

/// The same convolution, where the padding that the library would mishandle has become *margins*:
/// zeros that are part of the image.
Convolution with_margins(Convolution form) {
  for (size_t axis = 0; axis < form.rank(); ++axis) {
    if (form.reach(axis) == 1) form.dilation[axis] = 1;
    if (!handles_padding(form, axis))
      form.sizes[Convolution::kImage][axis + 2] += 2 * std::exchange(form.padding[axis], 0);
  }
  return form;
}

/// The library gives a weight's groups an axis of their own.
Dims sizes_of(const Convolution& form, Convolution::Part part) {
  Dims sizes = form.sizes[part];
  if (part != Convolution::kWeight || form.groups == 1) return sizes;
  sizes[0] /= form.groups;
  return graph::with_inserted(sizes, 0, form.groups);
}

dnnl::primitive_desc describe(const Convolution& form, const dnnl::engine& engine) {
  const auto any_layout = [&](Convolution::Part part) {
    return Description(sizes_of(form, part).vec(), kFloat, dnnl::memory::format_tag::any);
  };
  const Description image = any_layout(Convolution::kImage);
  const Description weight = any_layout(Convolution::kWeight);
  const Description output = any_layout(Convolution::kOutput);
  const dnnl::memory::dims stride = form.stride.vec();
  const dnnl::memory::dims padding = form.padding.vec();
  dnnl::memory::dims gaps = form.dilation.vec();
  for (int64_t& gap : gaps) --gap;

  constexpr auto kDirect = dnnl::algorithm::convolution_direct;
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  dnnl::convolution_forward::primitive_desc forward(
      {dnnl::prop_kind::forward_training, kDirect, image, weight, output, stride, gaps, padding,
       padding},
      attributes, engine);
  if (form.computed == Convolution::kOutput) return forward;
  if (form.computed == Convolution::kImage) {
    return dnnl::convolution_backward_data::primitive_desc(
        {kDirect, image, weight, output, stride, gaps, padding, padding}, attributes, engine,
        forward);
  }
  return dnnl::convolution_backward_weights::primitive_desc(
      {kDirect, image, weight, output, stride, gaps, padding, padding}, attributes, engine,
      forward);
}

Description centre_of(const Description& whole, const Dims& sizes) {
  dnnl::memory::dims margins = whole.dims();
  for (size_t axis = 0; axis < sizes.size(); ++axis)
    margins[axis] = (margins[axis] - sizes[axis]) / 2;
  return whole.submemory_desc(sizes.vec(), margins);
}

}  // namespace

bool LibraryConvolver::can_plan(const Convolution& form) {
  return std::ranges::all_of(with_margins(form).sizes, [](const Dims& sizes) {
    // With margins, the count may overflow an integer.
    double elements = 1;
    for (const int64_t size : sizes) elements *= static_cast<double>(size);
    return elements > 0 && elements <= kMaxElements;
  });
}

LibraryConvolver::LibraryConvolver(int threads, const Convolution& form) try
    : Convolver(threads, form) {
  const LibraryThreads limit(threads_);
  prepare();
} catch (const dnnl::error& error) {
  fail("conv: oneDNN cannot plan a weight of {} on {}: {}", form.sizes[Convolution::kWeight],
       form.sizes[Convolution::kImage], error.what());
}

int64_t LibraryConvolver::reserve(const Description& description) {
  const auto bytes = static_cast<int64_t>(llvm::alignTo(description.get_size(), kAlignment));
  return std::exchange(workspace_bytes_, workspace_bytes_ + bytes);
}

void LibraryConvolver::prepare() {
  const Convolution planned = with_margins(form_);
  const dnnl::primitive_desc chosen = describe(planned, engine_);
  primitive_ = dnnl::primitive(chosen);
  const std::array parts = {form_.operands()[0], form_.operands()[1], form_.computed};
  for (size_t i = 0; i < parts.size(); ++i) {
    const int role = kRoles[form_.computed][parts[i]];
    const auto dense = graph::Layout::dense(sizes_of(form_, parts[i]));
    const Description ours(dense.sizes.vec(), kFloat, dense.strides.vec());
    const Description theirs = chosen.query_md(dnnl::query::exec_arg_md, role);
    Tensor& tensor = tensors_[i];
    tensor.theirs = tensor.ours = dnnl::memory(ours, engine_, DNNL_MEMORY_NONE);
    if (theirs != ours) {
      tensor.interior = tensor.theirs = dnnl::memory(theirs, engine_, DNNL_MEMORY_NONE);
      tensor.offset = reserve(theirs);
      const bool is_result = parts[i] == form_.computed;
      if (theirs.dims() != ours.dims()) {
        tensor.interior = dnnl::memory(centre_of(theirs, dense.sizes), engine_, DNNL_MEMORY_NONE);
        if (!is_result) tensor.zero_bytes = static_cast<int64_t>(theirs.get_size());
      }
      tensor.reorder = is_result ? dnnl::reorder(tensor.interior, tensor.ours)
                                 : dnnl::reorder(tensor.ours, tensor.interior);
    }
    arguments_[role] = tensor.theirs;
  }
  scratchpad_ = {.theirs = dnnl::memory(chosen.scratchpad_desc(), engine_, DNNL_MEMORY_NONE),
                 .offset = reserve(chosen.scratchpad_desc())};
  arguments_[DNNL_ARG_SCRATCHPAD] = scratchpad_.theirs;
}

bool LibraryConvolver::convolve(const float* first, const float* second, float* result,
                                std::byte* workspace, ThreadPool& pool) const try {
  const std::array tensors = {const_cast<float*>(first), const_cast<float*>(second), result};
  const LibraryThreads limit(threads_);
  const auto copy = [&](const Tensor& tensor, const dnnl::memory& from, const dnnl::memory& to) {
    if (tensor.reorder) tensor.reorder.execute(stream_, {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}});
  };
  scratchpad_.theirs.set_data_handle(workspace + scratchpad_.offset);
  for (size_t i = 0; i < tensors.size(); ++i) {
    const Tensor& tensor = tensors_[i];
    tensor.ours.set_data_handle(tensors[i]);
    if (!tensor.reorder) continue;
    std::byte* const theirs = workspace + tensor.offset;
    tensor.theirs.set_data_handle(theirs);
    tensor.interior.set_data_handle(theirs);
    pool.share(
        tensor.zero_bytes, threads_for(tensor.zero_bytes, threads_),
        [&](int64_t begin, int64_t end, int) { std::memset(theirs + begin, 0, end - begin); });
    if (&tensor != &tensors_.back()) copy(tensor, tensor.ours, tensor.interior);
  }
  primitive_.execute(stream_, arguments_);
  copy(tensors_.back(), tensors_.back().interior, tensors_.back().ours);
  // Padding is no factor of any term of the image.
  if (form_.computed == Convolution::kImage || std::ranges::max(form_.padding) == 0) return true;
  return is_finite(form_.computed == Convolution::kWeight ? result : second, pool);
} catch (const dnnl::error& error) {
  fail("conv: oneDNN failed: {}", error.what());
}

}  // namespace tarry::runtime::cpu
