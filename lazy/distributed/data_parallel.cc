// No hook tells when a gradient is complete. The buckets are recorded after backward, and the
// schedule starts each as soon as its gradients are there.

#include <map>

#include "lazy/recording/storage_state.h"
#include "tarry/creation.h"
#include "tarry/distributed.h"
#include "tarry/functions.h"
#include "tarry/grad_mode.h"

namespace tarry::distributed {
namespace {

/// Calls `send` on each bucket of the tensors, from the last to the first, and puts the results
/// back in place.
void in_buckets(const std::vector<Tensor>& tensors, int64_t bucket_bytes,
                const std::function<void(const Tensor&)>& send) {
  struct Bucket {
    std::vector<Tensor> parts;
    int64_t bytes = 0;
  };
  std::vector<Bucket> buckets;
  std::map<Dtype, size_t> filling;
  for (const Tensor& tensor : std::vector(tensors.rbegin(), tensors.rend())) {
    const int64_t bytes = lazy::impl(tensor).type().bytes();
    const auto open = filling.find(tensor.dtype());
    if (open == filling.end() || buckets[open->second].bytes + bytes > bucket_bytes) {
      filling[tensor.dtype()] = buckets.size();
      buckets.emplace_back();
    }
    Bucket& bucket = buckets[filling[tensor.dtype()]];
    bucket.parts.push_back(tensor);
    bucket.bytes += bytes;
  }
  for (const auto& [parts, bytes] : buckets) {
    if (parts.size() == 1) {
      send(parts[0]);
      continue;
    }
    std::vector<Tensor> flat;
    flat.reserve(parts.size());
    for (const Tensor& part : parts) flat.push_back(part.flatten());
    const Tensor joined = cat(flat);
    send(joined);
    int64_t end = 0;
    for (const Tensor& part : parts) {
      const int64_t start = std::exchange(end, end + part.numel());
      part.copy_(joined.slice(0, start, end).view(part.sizes()));
    }
  }
}

}  // namespace

DataParallel::DataParallel(const nn::Module& module, ProcessGroup group,
                           const DataParallelOptions& options)
    : group_(std::move(group)),
      parameters_(module.parameters()),
      bucket_bytes_(options.bucket_bytes) {
  if (bucket_bytes_ <= 0)
    fail("DataParallel: bucket_bytes must be positive, got {}", bucket_bytes_);
  if (group_.size() == 1) return;
  const NoGradGuard no_grad;
  std::vector<Tensor> state = parameters_;
  for (const auto& [name, buffer] : module.named_buffers()) state.push_back(buffer);
  in_buckets(state, bucket_bytes_, [&](const Tensor& bucket) { group_.broadcast(bucket); });
}

void DataParallel::average_gradients() const {
  const NoGradGuard no_grad;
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
