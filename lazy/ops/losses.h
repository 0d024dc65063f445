#pragma once

#include <string_view>

#include "lazy/recording/data_checks.h"
#include "tarry/functions.h"

// The mathematics of losses, for the C++ ops and for PyTorch's.

namespace tarry::lazy {

/// The target of a loss over classes. Each tensor has the shape of the scores, but with size one
/// along the axis of classes.
struct ClassTarget {
  /// `scores` is [samples, classes, ...], and `target` is [samples, ...] and has been checked.
  ClassTarget(std::string_view caller, const Tensor& scores, const Tensor& target,
              const ClassLossOptions& options);

  /// False for a sample that is ignored.
  Tensor counts;
  /// Each sample's class, or zero if it is ignored.
  Tensor labels;
  /// What each sample weighs in the mean: its class's weight, or zero if it is ignored.
  Tensor shares;
};

/// `target`, each of which must be a class of `scores` or be ignored.
Tensor checked_labels(const Caller& caller, const Tensor& scores, const Tensor& target,
                      int64_t ignored);

/// The gradient of log-probabilities of the shape `sizes`, from the gradient `g` of each sample's
/// negative log-likelihood. `g` and `labels` have the shape of a ClassTarget's tensors.
Tensor nll_gradient(const Tensor& g, const Tensor& labels, const Dims& sizes);

/// `p` with no history, which must lie in [0, 1].
Tensor checked_probabilities(const Caller& caller, const Tensor& p);

/// The gradient of `errors`, from the gradient `g` of their squares.
Tensor squared_error_gradient(const Tensor& g, const Tensor& errors);

}  // namespace tarry::lazy
