// No hook tells when a gradient is complete. The buckets are recorded after backward, and the
// schedule starts each as soon as its gradients are there.

#include "lazy/distributed/buckets.h"
#include "lazy/recording/storage_state.h"
#include "tarry/creation.h"
#include "tarry/distributed.h"
#include "tarry/functions.h"
#include "tarry/grad_mode.h"
#include "tarry/operators.h"

namespace tarry::distributed {
namespace {

using lazy::in_buckets;

/// A row for each rank.
Tensor in_shares(const Tensor& x, int ranks) {
  return pad(x.flatten(), {0, (ranks - x.numel() % ranks) % ranks})
      .view({ranks, (x.numel() + ranks - 1) / ranks});
}

}  // namespace

DataParallel::DataParallel(const nn::Module& module, ProcessGroup group,
                           const DataParallelOptions& options)
    : group_(std::move(group)),
      parameters_(module.parameters()),
      bucket_bytes_(options.bucket_bytes) {
  if (bucket_bytes_ <= 0)
    fail("DataParallel: bucket_bytes must be positive, got {}", bucket_bytes_);
  const NoGradGuard no_grad;
  std::vector<Tensor> state = parameters_;
  for (const auto& [name, buffer] : module.named_buffers()) state.push_back(buffer);
  if (group_.size() > 1)
    in_buckets(state, bucket_bytes_, [&](const Tensor& bucket) { group_.broadcast(bucket); });
  if (!options.shards_optimizer) return;
  std::erase_if(parameters_, [](const Tensor& each) { return !each.requires_grad(); });
  for (const Tensor& parameter : parameters_) {
    shares_.push_back(in_shares(parameter, group_.size())[group_.rank()].clone().requires_grad_());
    lazy::name_after(shares_.back(), lazy::impl(parameter), ".share");
  }
}

void DataParallel::share_parameters() const {
  const NoGradGuard no_grad;
  for (size_t i = 0; i < shares_.size(); ++i)
    shares_[i].copy_(in_shares(parameters_[i], group_.size())[group_.rank()]);
}

void DataParallel::gather_parameters() const {
  const NoGradGuard no_grad;
  for (const std::vector<size_t>& bucket :
       lazy::buckets_of(shares_, bucket_bytes_ / group_.size())) {
    std::vector<Tensor> own;
    own.reserve(bucket.size());
    for (const size_t i : bucket) own.push_back(shares_[i]);
    const Tensor all = group_.all_gather(cat(own));
    for (int64_t start = 0; const size_t i : bucket) {
      const Tensor padded = all.narrow(1, start, shares_[i].numel()).flatten();
      parameters_[i].copy_(
          padded.narrow(0, 0, parameters_[i].numel()).view(parameters_[i].sizes()));
      start += shares_[i].numel();
    }
  }
}

void DataParallel::scatter_gradients() const {
  for (const std::vector<size_t>& bucket :
       lazy::buckets_of(shares_, bucket_bytes_ / group_.size())) {
    std::vector<Tensor> terms;
    terms.reserve(bucket.size());
    for (const size_t i : bucket) {
      const Tensor gradient = std::exchange(lazy::impl(parameters_[i]).grad, {});
      terms.push_back(in_shares(lazy::has_value(gradient) ? gradient : zeros_like(parameters_[i]),
                                group_.size()));
    }
    const Tensor means = group_.reduce_scatter(cat(terms, 1), ReduceOp::Average);
    for (int64_t start = 0; const size_t i : bucket) {
      Tensor& gradient = lazy::impl(shares_[i]).grad;
      const Tensor mean = means.narrow(0, start, shares_[i].numel());
      gradient = lazy::has_value(gradient) ? gradient + mean : mean.clone();
      start += shares_[i].numel();
    }
  }
}

void DataParallel::average_gradients() const {
  const NoGradGuard no_grad;
  if (!shares_.empty()) return scatter_gradients();
  std::vector<Tensor> gradients;
  for (const Tensor& parameter : parameters_) {
    if (!parameter.requires_grad()) continue;
    Tensor& gradient = lazy::impl(parameter).grad;
    if (!lazy::has_value(gradient)) {
      gradient = zeros_like(parameter);
      lazy::name_after(gradient, lazy::impl(parameter), ".grad");
    }
    // Here it fuses with the copy into its bucket.
    if (group_.size() > 1) gradients.push_back(gradient.div_(group_.size()));
  }
  in_buckets(gradients, bucket_bytes_, [&](const Tensor& bucket) { group_.all_reduce(bucket); });
}

}  // namespace tarry::distributed
