#include "runtime/cpu/convolution/library_convolver.h"

#include <llvm/Support/MathExtras.h>

#include "graph/fail.h"
#include "runtime/cpu/openmp_pool.h"

namespace tarry::runtime::cpu {
namespace {

using graph::Convolution;
using Description = dnnl::memory::desc;

constexpr int64_t kAlignment = 64;
constexpr auto kFloat = dnnl::memory::data_type::f32;

/// By the part that is computed, and then by part.
constexpr std::array<std::array<int, 3>, 3> kRoles = {{
    {DNNL_ARG_DIFF_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DIFF_DST},
    {DNNL_ARG_SRC, DNNL_ARG_DIFF_WEIGHTS, DNNL_ARG_DIFF_DST},
    {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST},
}};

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

}  // namespace

LibraryConvolver::LibraryConvolver(int threads, const Convolution& form) try : threads_(threads) {
  const LibraryThreads limit(threads_);
  prepare(form);
} catch (const dnnl::error& error) {
  fail("conv: oneDNN cannot plan a weight of {} on {}: {}", form.sizes[Convolution::kWeight],
       form.sizes[Convolution::kImage], error.what());
}

int64_t LibraryConvolver::reserve(const Description& description) {
  const auto bytes = static_cast<int64_t>(llvm::alignTo(description.get_size(), kAlignment));
  return std::exchange(workspace_bytes_, workspace_bytes_ + bytes);
}

void LibraryConvolver::prepare(const Convolution& form) {
  const dnnl::primitive_desc chosen = describe(form, engine_);
  primitive_ = dnnl::primitive(chosen);
  const std::array parts = {form.operands()[0], form.operands()[1], form.computed};
  for (size_t i = 0; i < parts.size(); ++i) {
    const int role = kRoles[form.computed][parts[i]];
    const auto dense = graph::Layout::dense(sizes_of(form, parts[i]));
    const Description ours(dense.sizes.vec(), kFloat, dense.strides.vec());
    const Description theirs = chosen.query_md(dnnl::query::exec_arg_md, role);
    Tensor& tensor = tensors_[i];
    tensor.theirs = tensor.ours = dnnl::memory(ours, engine_, DNNL_MEMORY_NONE);
    if (theirs != ours) {
      tensor.theirs = dnnl::memory(theirs, engine_, DNNL_MEMORY_NONE);
      tensor.offset = reserve(theirs);
      tensor.reorder = parts[i] == form.computed ? dnnl::reorder(tensor.theirs, tensor.ours)
                                                 : dnnl::reorder(tensor.ours, tensor.theirs);
    }
    arguments_[role] = tensor.theirs;
  }
  scratchpad_ = {.theirs = dnnl::memory(chosen.scratchpad_desc(), engine_, DNNL_MEMORY_NONE),
                 .offset = reserve(chosen.scratchpad_desc())};
  arguments_[DNNL_ARG_SCRATCHPAD] = scratchpad_.theirs;
}

void LibraryConvolver::run(const float* first, const float* second, float* result,
                           std::byte* workspace, ThreadPool&) const try {
  const std::array tensors = {const_cast<float*>(first), const_cast<float*>(second), result};
  const LibraryThreads limit(threads_);
  const auto copy = [&](const Tensor& tensor, const dnnl::memory& from, const dnnl::memory& to) {
    if (tensor.reorder) tensor.reorder.execute(stream_, {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}});
  };
  scratchpad_.theirs.set_data_handle(workspace + scratchpad_.offset);
  for (size_t i = 0; i < tensors.size(); ++i) {
    const Tensor& tensor = tensors_[i];
    tensor.ours.set_data_handle(tensors[i]);
    if (tensor.reorder) tensor.theirs.set_data_handle(workspace + tensor.offset);
    if (&tensor != &tensors_.back()) copy(tensor, tensor.ours, tensor.theirs);
  }
  primitive_.execute(stream_, arguments_);
  copy(tensors_.back(), tensors_.back().theirs, tensors_.back().ours);
} catch (const dnnl::error& error) {
  fail("conv: oneDNN failed: {}", error.what());
}

}  // namespace tarry::runtime::cpu
