#pragma once

#include <optional>

#include "lazy/optim.h"

namespace tarry::lazy {

/// One step of Adam, for the parameters of one group. Gradients must be off.
class AdamUpdate {
 public:
  /// AdamW's shrinks the weights, and Adam's is added to the gradient.
  enum class Decay : bool { OfGradient, OfWeights };

  AdamUpdate(const optim::AdamOptions& options, Decay decay) : options_(options), decay_(decay) {}

  /// `step` counts this one.
  void record(const Tensor& parameter, const Tensor& gradient, const Tensor& mean,
              const Tensor& square, double step);

 private:
  void correct_for(double step);

  optim::AdamOptions options_;
  Decay decay_;
  /// The corrections for the last parameter, which are nearly always the next one's too.
  std::optional<double> step_;
  double rate_ = 0;
  double spread_scale_ = 0;
};

}  // namespace tarry::lazy
