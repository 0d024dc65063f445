#include "lazy/ops/losses.h"

#include "python/lowerings/lowering.h"

namespace tarry::python {
namespace {

/// PyTorch passes a reduction as a number.
Reduction reduction_of(int64_t number) {
  return std::array{Reduction::None, Reduction::Mean, Reduction::Sum}.at(number);
}

/// PyTorch also takes the scores of a single sample, with no axis of samples. This adds one, and
/// checks the labels.
std::pair<Tensor, Tensor> batched(const Tensor& scores, const Tensor& target, int64_t ignored) {
  require(target.dtype() == kInt64 && scores.dim() > 0 &&
          scores.size(scores.dim() == 1 ? 0 : 1) > 0);
  const Tensor batch = scores.dim() == 1 ? scores.unsqueeze(0) : scores;
  const Tensor labels = scores.dim() == 1 ? target.view(1) : target;
  return {batch, lazy::checked_labels({"nll_loss"}, batch, labels, ignored)};
}

/// The loss, and the total weight of the samples.
std::tuple<Tensor, Tensor> class_loss(const Tensor& scores, const Tensor& target,
                                      const Tensor& weight, int64_t reduction, int64_t ignored) {
  require(!weight.defined() || weight.dtype() == scores.dtype());
  const auto [batch, labels] = batched(scores, target, ignored);
  const lazy::TrustedIndices checked_above;
  const ClassLossOptions options{
      .weight = weight, .ignore_index = ignored, .reduction = reduction_of(reduction)};
  const Tensor loss = nll_loss(batch, labels, options);
  if (options.reduction == Reduction::None && scores.dim() > 1)
    return {loss, zeros({}, scores.dtype())};
  return {loss.view({}), lazy::ClassTarget("nll_loss", batch, labels, options).shares.sum()};
}

Tensor class_loss_gradient(const Tensor& g, const Tensor& scores, const Tensor& target,
                           const Tensor& weight, int64_t reduction, int64_t ignored,
                           const Tensor& total) {
  const auto [batch, labels] = batched(scores, target, ignored);
  const lazy::ClassTarget samples("nll_loss", batch, labels,
                                  {.weight = weight, .ignore_index = ignored});
  Tensor each = reduction_of(reduction) == Reduction::Mean ? g / total : g;
  if (each.dim() > 0) each = each.unsqueeze(1);
  each = lazy::select(samples.counts, each * samples.shares, Literal(0));
  return lazy::nll_gradient(each, samples.labels, batch.sizes()).view(scores.sizes());
}

Tensor mse_loss_gradient(const Tensor& g, const Tensor& x, const Tensor& target,
                         int64_t reduction) {
  const Tensor each = reduction_of(reduction) == Reduction::Mean
                          ? lazy::widened(g) / Literal(x.numel())
                          : lazy::widened(g);
  return lazy::squared_error_gradient(each, lazy::widened(x) - target).to(x.dtype());
}

}  // namespace

Lowerings loss_lowerings() {
  return {
      {"nll_loss_forward nll_loss2d_forward", class_loss},
      {"nll_loss_backward nll_loss2d_backward", class_loss_gradient},
      {"mse_loss",
       [](const Tensor& x, const Tensor& target, int64_t reduction) {
         require(graph::is_float(x.dtype()) && x.sizes() == target.sizes());
         return mse_loss(x, target, reduction_of(reduction));
       }},
      {"mse_loss_backward", mse_loss_gradient},
  };
}

}  // namespace tarry::python
