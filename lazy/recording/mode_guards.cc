#include "graph/fail.h"
#include "lazy/recording/thread_modes.h"
#include "tarry/modes.h"

namespace tarry {

using lazy::Modes;

detail::ModeGuard::ModeGuard(const std::function<void(Modes&)>& change)
    : scope_(std::make_unique<lazy::ModeScope>(lazy::changed_modes(change))) {}

detail::ModeGuard::~ModeGuard() = default;

AutocastGuard::AutocastGuard(std::optional<Dtype> dtype)
    : ModeGuard([&](Modes& modes) {
        if (dtype && !graph::is_half(*dtype))
          fail("AutocastGuard: expected bfloat16 or float16, got {}", *dtype);
        modes.autocast = dtype;
      }) {}

MatmulPrecisionGuard::MatmulPrecisionGuard(MatmulPrecision precision)
    : ModeGuard([&](Modes& modes) { modes.precision = precision; }) {}

OpObserver::OpObserver(ObserverLevel level, std::function<void(const ObservedOp&)> observer)
    : ModeGuard([&](Modes& modes) {
        if (!observer) fail("OpObserver: it needs a function");
        modes.observers.push_back(std::make_shared<lazy::Observer>(
            lazy::Observer{.level = level, .call = std::move(observer)}));
      }) {}

}  // namespace tarry
