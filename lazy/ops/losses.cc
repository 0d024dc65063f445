#include "lazy/ops/losses.h"

#include <cmath>

#include "lazy/autograd/node.h"
#include "lazy/ops/arithmetic.h"
#include "lazy/ops/precision.h"
#include "lazy/recording/axes.h"
#include "tarry/creation.h"
#include "tarry/functions.h"

namespace tarry {
namespace {

using graph::Op;
using lazy::impl;
using lazy::Literal;
using lazy::Saved;
namespace record = lazy::record;

// In what follows, `labels` and the losses have the shape of the scores, but with size one along
// the axis of classes.

/// True at each sample's class. A comparison fuses where a scatter would not.
Tensor one_hot(const Tensor& labels, const Dims& sizes) {
  return record::iota(impl(labels).session(), lazy::per_channel(sizes)) == labels;
}

Tensor negated_picks(std::string_view caller, const Tensor& log_probabilities,
                     const Tensor& labels) {
  Tensor losses = -record::gather(caller, log_probabilities, labels, 1);
  if (!lazy::tracks(log_probabilities)) return losses;
  lazy::attach(
      losses, {log_probabilities},
      [caller, sizes = log_probabilities.sizes(), saved = Saved(labels)](const Tensor& g, size_t) {
        return lazy::nll_gradient(g, saved.get(caller), sizes);
      });
  return losses;
}

// Composing this from log_softmax and a gather would store every log-probability, only to use one
// of each row.
Tensor cross_entropies(std::string_view caller, const Tensor& logits, const Tensor& labels) {
  const Tensor x = lazy::untracked(logits, caller);
  const Tensor largest = x.amax(1, /*keepdim=*/true);
  const Tensor total = (x - largest).exp().sum(1, /*keepdim=*/true);
  Tensor losses = largest - record::gather(caller, x, labels, 1) + total.log();
  if (!lazy::tracks(logits)) return losses;
  const std::array saved = {Saved(x), Saved(largest), Saved(total), Saved(labels)};
  lazy::attach(losses, {logits}, [=](const Tensor& g, size_t) {
    const Tensor scores = saved[0].get(caller);
    const Tensor probabilities = lazy::grad_enabled()
                                     ? softmax(lazy::as_input(0, scores), 1)
                                     : (scores - saved[1].get(caller)).exp() / saved[2].get(caller);
    const Tensor classes = saved[3].get(caller);
    return (probabilities - one_hot(classes, scores.sizes()).to(scores.dtype())) * g;
  });
  return losses;
}

void check_classes(std::string_view caller, const Tensor& scores, const Tensor& target,
                   const ClassLossOptions& options) {
  const Dims& sizes = impl(scores, caller).layout.sizes;
  const Dims& labels = impl(target, caller).layout.sizes;
  graph::check_domain(caller, Op::Log, scores.dtype());
  if (sizes.size() < 2 || sizes[1] == 0 || labels != graph::with_erased(sizes, 1)) {
    fail(
        "{}: expected scores of [samples, classes, ...] and a target of [samples, ...], got {} and "
        "{}",
        caller, sizes, labels);
  }
  if (target.dtype() != kInt64)
    fail("{}: the target must be int64, got {}", caller, target.dtype());
  if (options.weight.defined() && options.weight.sizes() != Dims(sizes[1])) {
    fail("{}: expected a weight of [{}], got {}", caller, sizes[1], options.weight.sizes());
  }
  if (options.weight.defined() &&
      lazy::cast_up(options.weight).dtype() != lazy::cast_up(scores).dtype())
    fail("{}: the scores are {}, and the weight {}", caller, scores.dtype(),
         options.weight.dtype());
  if (lazy::tracks(options.weight)) fail("{}: the weight cannot have a gradient", caller);
  if (const double share = options.label_smoothing; std::isnan(share) || share < 0 || share > 1) {
    fail("{}: label_smoothing must be in [0, 1], got {}", caller, share);
  }
}

/// The classes' weights, in a shape that broadcasts against the scores.
Tensor class_weights(const Tensor& weight, const Tensor& scores) {
  return weight.detach().to(scores.dtype()).view(lazy::per_channel(scores.sizes()));
}

enum class Scores : bool { Logits, LogProbabilities };

Tensor class_loss(std::string_view caller, Scores kind, const Tensor& input, const Tensor& target,
                  const ClassLossOptions& options, std::source_location where) {
  check_classes(caller, input, target, options);
  return lazy::in_full_precision(
      caller, {lazy::cast_up(input), target, options.weight}, [&](const Tensor& scores) {
        const Tensor classes =
            lazy::checked_labels({caller, where}, scores, target, options.ignore_index);
        const auto [counts, labels, shares] = lazy::ClassTarget(caller, scores, classes, options);
        Tensor losses = kind == Scores::Logits ? cross_entropies(caller, scores, labels)
                                               : negated_picks(caller, scores, labels);
        const bool is_weighted = options.weight.defined();
        if (is_weighted) losses = select(counts, losses, Literal(0)) * shares;
        if (const double smoothing = options.label_smoothing; smoothing > 0) {
          const Tensor all = kind == Scores::Logits ? log_softmax(scores, 1) : scores;
          const Tensor weighted = is_weighted ? all * class_weights(options.weight, scores) : all;
          losses = losses * (1 - smoothing) - weighted.mean(1, /*keepdim=*/true) * smoothing;
        }
        losses = select(counts, losses, Literal(0));
        if (options.reduction == Reduction::None) return lazy::own_result(losses.squeeze(1));
        return options.reduction == Reduction::Sum ? losses.sum() : losses.sum() / shares.sum();
      });
}

/// `loss(x, target)` over elements, for operands of one shape.
template <typename Loss>
Tensor element_loss(std::string_view caller, const Tensor& x, const Tensor& target,
                    Reduction reduction, Loss loss) {
  if (impl(x, caller).layout.sizes != impl(target, caller).layout.sizes) {
    fail("{}: the shapes differ: {} and {}", caller, x.sizes(), target.sizes());
  }
  graph::check_domain(caller, Op::Div, x.dtype());
  const Tensor promoted = lazy::cast_up(x.to(graph::promote(x.dtype(), target.dtype())));
  return lazy::in_full_precision(caller, {promoted, target}, [&](const Tensor& input) {
    Tensor losses = loss(input, target.to(input.dtype()));
    if (reduction == Reduction::None) return losses;
    return reduction == Reduction::Sum ? losses.sum() : losses.mean();
  });
}

Tensor squared_errors(const Tensor& x, const Tensor& target) {
  constexpr std::string_view kName = "mse_loss";
  const Tensor errors = x - target;
  Tensor losses = lazy::untracked(errors, kName).square();
  if (!lazy::tracks(errors)) return losses;
  lazy::attach(losses, {errors}, [=, saved = Saved(errors)](const Tensor& g, size_t) {
    return lazy::squared_error_gradient(g, lazy::as_input(0, saved.get(kName)));
  });
  return losses;
}

/// As in PyTorch, the logarithms are clamped to -100 and the slope to 1e12. A prediction that is
/// certain and wrong then has a finite loss, and a gradient that corrects it.
Tensor bernoulli_losses(const Tensor& probabilities, const Tensor& target,
                        std::source_location where) {
  constexpr std::string_view kName = "binary_cross_entropy";
  const auto log_of = [](const Tensor& x) { return x.log().clamp_min(-100); };
  const auto log_of_rest = [](const Tensor& x) { return (-x).log1p().clamp_min(-100); };
  const Tensor y = lazy::checked_probabilities({kName, where}, target);
  const Tensor p = lazy::checked_probabilities({kName, where}, probabilities);
  Tensor losses = (y - Literal(1)) * log_of_rest(p) - y * log_of(p);
  if (!lazy::tracks(probabilities) && !lazy::tracks(target)) return losses;
  lazy::attach(losses, {probabilities, target},
               [=, saved = std::array{Saved(p), Saved(y)}](const Tensor& g, size_t input) {
                 const Tensor x = lazy::as_input(0, saved[0].get(kName));
                 if (input == 1) return g * (log_of_rest(x) - log_of(x));
                 return g * (x - lazy::as_input(1, saved[1].get(kName))) /
                        (x * (Literal(1) - x)).clamp_min(1e-12);
               });
  return losses;
}

}  // namespace

namespace lazy {

ClassTarget::ClassTarget(std::string_view caller, const Tensor& scores, const Tensor& target,
                         const ClassLossOptions& options)
    : counts(target.unsqueeze(1) != options.ignore_index),
      labels(select(counts, target.unsqueeze(1), Literal(0))),
      shares(counts.to(scores.dtype())) {
  if (!options.weight.defined()) return;
  const Tensor weights = class_weights(options.weight, scores).expand(scores.sizes());
  shares = select(counts, record::gather(caller, weights, labels, 1), Literal(0));
}

Tensor nll_gradient(const Tensor& g, const Tensor& labels, const Dims& sizes) {
  return select(one_hot(labels, sizes), -g, Literal(0));
}

Tensor checked_labels(const Caller& caller, const Tensor& scores, const Tensor& target,
                      int64_t ignored) {
  return checked_indices(caller, target, scores.size(1), {.ignored = ignored});
}

Tensor checked_probabilities(const Caller& caller, const Tensor& p) {
  return checked(
      caller, p,
      compare(caller.name, Op::Le, Literal(0), p) & compare(caller.name, Op::Le, p, Literal(1)),
      "a probability is not between 0 and 1");
}

Tensor squared_error_gradient(const Tensor& g, const Tensor& errors) {
  return errors * Literal(2) * g;
}

}  // namespace lazy

Tensor cross_entropy(const Tensor& logits, const Tensor& target, const ClassLossOptions& options,
                     std::source_location where) {
  return class_loss("cross_entropy", Scores::Logits, logits, target, options, where);
}

Tensor nll_loss(const Tensor& log_probabilities, const Tensor& target,
                const ClassLossOptions& options, std::source_location where) {
  return class_loss("nll_loss", Scores::LogProbabilities, log_probabilities, target, options,
                    where);
}

Tensor mse_loss(const Tensor& x, const Tensor& target, Reduction reduction) {
  return element_loss("mse_loss", x, target, reduction, squared_errors);
}

Tensor l1_loss(const Tensor& x, const Tensor& target, Reduction reduction) {
  return element_loss("l1_loss", x, target, reduction,
                      [](const Tensor& a, const Tensor& b) { return (a - b).abs(); });
}

Tensor huber_loss(const Tensor& x, const Tensor& target, double delta, Reduction reduction) {
  if (std::isnan(delta) || delta <= 0) fail("huber_loss: delta must be positive, got {}", delta);
  return element_loss("huber_loss", x, target, reduction,
                      [delta](const Tensor& a, const Tensor& b) {
                        const Tensor error = a - b;
                        const Tensor within = error.clamp(-delta, delta);
                        return within * (error - within * Literal(0.5));
                      });
}

Tensor binary_cross_entropy(const Tensor& probabilities, const Tensor& target, Reduction reduction,
                            std::source_location where) {
  constexpr std::string_view kName = "binary_cross_entropy";
  if (impl(lazy::cast_up(probabilities), kName).dtype() !=
      impl(lazy::cast_up(target), kName).dtype())
    fail("{}: the dtypes differ: {} and {}", kName, probabilities.dtype(), target.dtype());
  return element_loss(
      kName, probabilities, target, reduction,
      [&](const Tensor& p, const Tensor& y) { return bernoulli_losses(p, y, where); });
}

Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target,
                                        Reduction reduction) {
  return element_loss(
      "binary_cross_entropy_with_logits", logits, target, reduction,
      [](const Tensor& x, const Tensor& y) { return (Literal(1) - y) * x - log_sigmoid(x); });
}

Tensor kl_div(const Tensor& log_probabilities, const Tensor& target, Reduction reduction) {
  return element_loss(
      "kl_div", log_probabilities, target, reduction, [](const Tensor& x, const Tensor& p) {
        return p * (select(compare("kl_div", Op::Eq, p, Literal(0)), Literal(1), p).log() - x);
      });
}

}  // namespace tarry
