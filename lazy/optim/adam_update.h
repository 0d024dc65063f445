#pragma once

#include <optional>

#include "lazy/optim/update_rules.h"
#include "tarry/optim.h"

namespace tarry::lazy {

/// One step of Adam, for the parameters of one group. Gradients must be off.
class AdamUpdate {
 public:
  /// Adam adds its weight decay to the gradient, and AdamW shrinks the weights directly.
  enum class Decay : bool { OfGradient, OfWeights };

  AdamUpdate(const optim::AdamOptions& options, Decay decay) : options_(options), decay_(decay) {}

  /// Updates the parameter and its two moments in place. `step` is 1 for the first update.
  void record(const Tensor& parameter, const Tensor& gradient, const Tensor& mean,
              const Tensor& square, double step);

 private:
  optim::AdamOptions options_;
  Decay decay_;
  /// The corrections are kept for the step count that was last used, because the parameters of a
  /// group nearly always have the same count.
  std::optional<double> step_;
  AdamCorrections<double> corrections_{};
};

}  // namespace tarry::lazy
