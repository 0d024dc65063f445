#include <algorithm>
#include <map>

#include "graph/fail.h"
#include "lazy/recording/storage_state.h"
#include "tarry/creation.h"
#include "tarry/functions.h"
#include "tarry/modes.h"
#include "tarry/operators.h"
#include "tarry/stream.h"

namespace tarry {

/// Each primitive gets a code: its turn, then the number of its description, then whether it was
/// given a NaN. Each stream keeps the least code of those that gave one.
class NanFinder::Findings {
 public:
  void test(const ObservedOp& op) {
    const Tensor gave = has_nan(op.outputs);
    if (!gave.defined()) return;
    const auto description = descriptions_.try_emplace(describe(op), descriptions_.size()).first;
    const int64_t code = (turns_++ * kDescriptions + description->second) * 2;
    const Tensor was_given = has_nan(op.inputs);

    const DeviceGuard beside_it(gave.device());
    const Tensor own = was_given.defined() ? was_given + code : full({}, code);
    const Tensor& least = least_on(current_stream());
    least.copy_(where(gave, minimum(least, own), least));
  }

  std::optional<std::string> first(std::source_location where) const {
    int64_t code = kNothing;
    for (const auto& [stream, least] : least_) {
      if (lazy::has_value(least)) code = std::min(code, least.item<int64_t>(where));
    }
    if (code == kNothing) return std::nullopt;
    const auto found = std::ranges::find_if(
        descriptions_, [&](const auto& entry) { return entry.second == code / 2 % kDescriptions; });
    return fmt::format("{} {}", found->first, code % 2 == 0 ? "made a NaN" : "was given a NaN");
  }

 private:
  static constexpr int64_t kDescriptions = 1 << 24;
  static constexpr int64_t kNothing = INT64_MAX;

  /// Undefined if none could have one.
  static Tensor has_nan(const std::vector<Tensor>& tensors) {
    Tensor found;
    for (const Tensor& tensor : tensors) {
      if (!graph::is_float(tensor.dtype())) continue;
      found = found.defined() ? found | tensor.isnan().any() : tensor.isnan().any();
    }
    return found;
  }

  static std::string describe(const ObservedOp& op) {
    return fmt::format("{}{} (in {}, of {}{})", op.in_backward ? "the gradient of " : "", op.name,
                       op.primitive, op.outputs[0].dtype(), op.outputs[0].sizes());
  }

  const Tensor& least_on(const Stream& stream) {
    auto found = std::ranges::find(least_, stream, &std::pair<Stream, Tensor>::first);
    Tensor& least =
        found != least_.end() ? found->second : least_.emplace_back(stream, Tensor()).second;
    if (!lazy::has_value(least)) least = full({}, kNothing);
    return least;
  }

  std::map<std::string, int64_t> descriptions_;
  std::vector<std::pair<Stream, Tensor>> least_;
  int64_t turns_ = 0;
};

NanFinder::NanFinder()
    : findings_(std::make_shared<Findings>()),
      observer_(ObserverLevel::BelowAutograd,
                [findings = findings_](const ObservedOp& op) { findings->test(op); }) {}

NanFinder::~NanFinder() = default;

std::optional<std::string> NanFinder::first(std::source_location where) const {
  return findings_->first(where);
}

}  // namespace tarry
