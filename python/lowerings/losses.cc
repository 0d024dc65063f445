#include "python/lowerings/channels.h"
#include "python/lowerings/lowering.h"

namespace tarry::python {
namespace {

/// By PyTorch's number for it.
Reduction reduction_of(int64_t number) {
  return std::array{Reduction::None, Reduction::Mean, Reduction::Sum}.at(number);
}

/// What each sample counts for.
Tensor shares(const Tensor& target, const Tensor& weight, int64_t ignored, Dtype dtype) {
  const Tensor counts = target != ignored;
  if (!weight.defined()) return counts.to(dtype);
  return lazy::select(counts,
                      weight.index_select(0, lazy::select(counts, target, Literal(0)).flatten())
                          .view(target.sizes()),
                      Literal(0));
}

std::tuple<Tensor, Tensor> class_loss(const Tensor& scores, const Tensor& target,
                                      const Tensor& weight, int64_t reduction, int64_t ignored) {
  require(!weight.defined() || weight.dtype() == scores.dtype());
  const bool is_single = scores.dim() == 1;
  const Tensor labels = is_single ? target.view(1) : target;
  const Tensor loss =
      nll_loss(is_single ? scores.unsqueeze(0) : scores, labels,
               {.weight = weight, .ignore_index = ignored, .reduction = reduction_of(reduction)});
  if (reduction_of(reduction) == Reduction::None && !is_single)
    return {loss, zeros({}, scores.dtype())};
  return {loss.view({}), shares(labels, weight, ignored, scores.dtype()).sum()};
}

Tensor class_loss_gradient(const Tensor& g, const Tensor& scores, const Tensor& target,
                           const Tensor& weight, int64_t reduction, int64_t ignored,
                           const Tensor& total) {
  const Tensor batch = scores.dim() == 1 ? scores.unsqueeze(0) : scores;
  const Tensor labels = scores.dim() == 1 ? target.view(1) : target;
  const Tensor each = -(reduction_of(reduction) == Reduction::Mean ? g / total : g) *
                      shares(labels, weight, ignored, scores.dtype());
  const Dims classes = channel_shape(batch);
  // Looking the labels up reports a bad one, even when nobody keeps the loss.
  const Tensor counts = (labels != ignored).unsqueeze(1);
  const Tensor picked = lazy::select(counts, labels.unsqueeze(1), Literal(0));
  const Tensor is_valid =
      lazy::record::gather("nll_loss", ones(batch.sizes(), kBool), picked, 1) & counts;
  return lazy::select((arange(classes[0]).view(classes) == picked) & is_valid, each.unsqueeze(1),
                      Literal(0))
      .view(scores.sizes());
}

}  // namespace

Lowerings loss_lowerings() {
  return {
      {"nll_loss_forward nll_loss2d_forward", class_loss},
      {"nll_loss_backward nll_loss2d_backward", class_loss_gradient},
      {"mse_loss", [](const Tensor& x, const Tensor& target,
                      int64_t reduction) { return mse_loss(x, target, reduction_of(reduction)); }},
      {"mse_loss_backward",
       [](const Tensor& g, const Tensor& x, const Tensor& target, int64_t reduction) {
         const double count =
             reduction_of(reduction) == Reduction::Mean ? static_cast<double>(x.numel()) : 1;
         return ((lazy::widened(x) - target) * Literal(2 / count) * g).to(x.dtype());
       }},
  };
}

}  // namespace tarry::python
