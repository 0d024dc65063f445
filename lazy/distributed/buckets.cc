#include "lazy/distributed/buckets.h"

#include <map>

#include "lazy/recording/tensor_impl.h"
#include "tarry/functions.h"

namespace tarry::lazy {

std::vector<std::vector<size_t>> buckets_of(const std::vector<Tensor>& tensors, int64_t bytes) {
  struct Filling {
    size_t bucket = 0;
    int64_t bytes = 0;
  };
  std::vector<std::vector<size_t>> buckets;
  std::map<Dtype, Filling> filling;
  for (size_t i = tensors.size(); i-- > 0;) {
    const graph::Type type = impl(tensors[i]).type();
    const auto [open, is_new] = filling.try_emplace(type.dtype);
    if (is_new || open->second.bytes + type.bytes() > bytes) {
      open->second = {.bucket = buckets.size()};
      buckets.emplace_back();
    }
    buckets[open->second.bucket].push_back(i);
    open->second.bytes += type.bytes();
  }
  return buckets;
}

void in_buckets(const std::vector<Tensor>& tensors, int64_t bytes,
                const std::function<void(const Tensor&)>& send) {
  for (const std::vector<size_t>& bucket : buckets_of(tensors, bytes)) {
    if (bucket.size() == 1) {
      send(tensors[bucket[0]]);
      continue;
    }
    std::vector<Tensor> flat;
    flat.reserve(bucket.size());
    for (const size_t i : bucket) flat.push_back(tensors[i].flatten());
    const Tensor joined = cat(flat);
    send(joined);
    for (int64_t start = 0; const size_t i : bucket) {
      tensors[i].copy_(joined.narrow(0, start, tensors[i].numel()).view(tensors[i].sizes()));
      start += tensors[i].numel();
    }
  }
}

}  // namespace tarry::lazy
