// The connectionist temporal classification loss of Graves and others, a frame at a time.
//
// A path goes through *states*: the target's labels, with a blank before each and after the last.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "lazy/recording/data_checks.h"
#include "python/lowerings/lowering.h"

namespace tarry::python {
namespace {

using Lengths = std::vector<int64_t>;

Tensor column_of(const Lengths& lengths) { return tensor(lengths).unsqueeze(1); }

/// Scores are logarithms, so this leaves no path where `is_open` is false.
Tensor only_where(const Tensor& is_open, const Tensor& scores) {
  return lazy::select(is_open, scores, Literal(-INFINITY));
}

Tensor shifted(const Tensor& scores, int64_t states) {
  return pad(scores, {states, -states}, -INFINITY);
}

Tensor sum_of_three(const Tensor& a, const Tensor& b, const Tensor& c) {
  const Tensor greatest = maximum(maximum(a, b), c);
  const Tensor top = lazy::select(greatest.isinf(), Literal(0), greatest);
  return ((a - top).exp() + (b - top).exp() + (c - top).exp()).log() + top;
}

/// By sample and state. `targets` has a row for each sample, or all of them end to end.
Tensor labels_of(const Tensor& targets, const Lengths& counts, int64_t classes, int64_t blank) {
  const int64_t longest = std::ranges::max(counts);
  const Tensor lengths = column_of(counts);
  const Tensor places = arange(longest);
  Tensor rows;
  if (targets.dim() == 1) {
    require(targets.numel() == std::reduce(counts.begin(), counts.end()));
    const lazy::TrustedIndices clamped;
    rows = targets.index({(lengths.cumsum(0) - lengths + places).clamp_max(targets.numel() - 1)});
  } else {
    require(targets.dim() == 2 && targets.size(0) == std::ssize(counts) &&
            targets.size(1) >= longest);
    rows = targets.narrow(1, 0, longest);
  }
  rows = rows.to(kInt64).masked_fill(places >= lengths, blank);
  rows = lazy::checked({"ctc_loss"}, rows, rows >= 0, "a target is negative");
  rows = lazy::checked({"ctc_loss"}, rows, rows < classes, "a target is out of range");
  const Tensor labels = full({rows.size(0), 2 * longest + 1}, blank);
  labels.slice(1, 1, 2 * longest, 2).copy_(rows);
  return labels;
}

struct Paths {
  /// By sample and state.
  Tensor labels;
  Tensor may_skip_to;
  Tensor is_final;
  /// By frame, sample and state. A state past a target's last has none.
  Tensor scores;
  /// By frame and sample, with a last axis of one.
  Tensor is_inside;

  Paths(const Tensor& x, const Tensor& targets, const Lengths& frames, const Lengths& counts,
        int64_t blank) {
    require(x.dim() == 3 && x.numel() > 0 && (x.dtype() == kFloat32 || x.dtype() == kFloat64));
    require(std::ssize(frames) == x.size(1) && std::ssize(counts) == x.size(1));
    require(std::ranges::min(frames) > 0 && std::ranges::max(frames) <= x.size(0));
    require(std::ranges::min(counts) >= 0 && std::ranges::max(counts) > 0);
    require((targets.dtype() == kInt32 || targets.dtype() == kInt64) && blank >= 0 &&
            blank < x.size(2));

    labels = labels_of(targets, counts, x.size(2), blank);
    may_skip_to = labels != pad(labels, {2, -2}, blank);
    const Tensor beyond_last = arange(labels.size(1)) - 2 * column_of(counts);
    is_final = (beyond_last == 0) | (beyond_last == -1);
    const lazy::TrustedIndices checked_above;
    scores = only_where(beyond_last <= 0, x.gather(2, labels.expand({x.size(0), -1, -1})));
    is_inside = arange(x.size(0)).view({-1, 1, 1}) < column_of(frames);
  }
};

/// The losses, and by sample, frame and state the sums over the paths that lead there.
std::tuple<Tensor, Tensor> ctc_loss(const Tensor& x, const Tensor& targets, const Lengths& frames,
                                    const Lengths& counts, int64_t blank) {
  const Paths paths(x, targets, frames, counts, blank);
  Tensors alphas = {only_where(arange(paths.labels.size(1)) < 2, paths.scores[0])};
  for (int64_t frame = 1; frame < x.size(0); ++frame) {
    const Tensor last = alphas.back();
    const Tensor arrivals =
        sum_of_three(last, shifted(last, 1), only_where(paths.may_skip_to, shifted(last, 2)));
    alphas.push_back(where(paths.is_inside[frame], arrivals + paths.scores[frame], last));
  }
  return {-only_where(paths.is_final, alphas.back()).logsumexp(1), stack(alphas, 1)};
}

/// As PyTorch's is, it is that of the scores from before a log-softmax.
Tensor ctc_gradient(const Tensor& g, const Tensor& x, const Tensor& targets, const Lengths& frames,
                    const Lengths& counts, const Tensor& losses, const Tensor& alphas,
                    int64_t blank, bool zero_infinity) {
  const Paths paths(x, targets, frames, counts, blank);
  const Tensor may_skip_from = pad(paths.may_skip_to, {-2, 2}, false);
  // Each is the sum over the frames after its own.
  Tensors betas(x.size(0), only_where(paths.is_final, zeros_like(paths.scores[0])));
  for (int64_t frame = x.size(0) - 1; frame > 0; --frame) {
    const Tensor later = betas[frame] + paths.scores[frame];
    const Tensor departures =
        sum_of_three(later, shifted(later, -1), only_where(may_skip_from, shifted(later, -2)));
    betas[frame - 1] = where(paths.is_inside[frame], departures, betas.back());
  }
  const Tensor shares = (alphas.transpose(0, 1) + stack(betas) + losses.unsqueeze(1)).exp();
  const lazy::TrustedIndices checked_above;
  const Tensor of_classes =
      zeros_like(x).scatter_add(2, paths.labels.expand(shares.sizes()), shares);
  return ((x.exp() - of_classes) * g.unsqueeze(1))
      .masked_fill(losses.unsqueeze(1) == INFINITY, zero_infinity ? 0 : NAN)
      .masked_fill(~paths.is_inside, 0);
}

}  // namespace

Lowerings ctc_lowerings() {
  return {{"_ctc_loss", ctc_loss}, {"_ctc_loss_backward", ctc_gradient}};
}

}  // namespace tarry::python
