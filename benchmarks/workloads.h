#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "tarry/tarry.h"

namespace tarry::benchmarks {

struct Model : nn::Module {
  virtual ~Model() = default;
  virtual Tensor forward(const Tensor& x) const = 0;
};

inline constexpr int64_t kClasses = 10;

struct Batch {
  Tensor input;
  Tensor target;
};

/// A classifier in float32. A step is `micro_batches` passes and then one update.
struct Workload {
  std::unique_ptr<Model> (*model)();
  Batch (*batch)();
  int micro_batches;
  /// With momentum. Otherwise it is AdamW.
  bool uses_sgd = false;
};

/// The same as in models.py, with the parameters of one shape in the same order.
const std::map<std::string, Workload>& workloads();
/// The same kinds of layer under the same names, at sizes that a simulated GPU runs in a second.
const std::map<std::string, Workload>& small_workloads();

}  // namespace tarry::benchmarks
