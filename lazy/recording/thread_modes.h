#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tarry/device.h"
#include "tarry/modes.h"

namespace tarry::lazy {

struct Observer {
  ObserverLevel level;
  std::function<void(const ObservedOp&)> call;
};

/// All that guards have changed on a thread. It is never modified once it is in force, so that an
/// autograd node can keep the one that it was recorded under.
struct Modes : std::enable_shared_from_this<Modes> {
  std::optional<Dtype> autocast;
  std::optional<MatmulPrecision> precision;
  /// A device that is not here is on its default stream.
  std::vector<std::pair<Device, int>> streams;
  std::vector<std::shared_ptr<const Observer>> observers;
  /// Under an observer: the op that is being recorded, or differentiated.
  std::string op;
  bool in_backward = false;
  /// Its ops go to a capture, whatever its streams are.
  bool is_capturing = false;
};

/// Puts modes in force on this thread, while it lives.
class ModeScope {
 public:
  explicit ModeScope(std::shared_ptr<const Modes> modes)
      : modes_(std::move(modes)), outer_(std::exchange(innermost(), this)) {}
  /// A scope that ends before one within it leaves that one as it is.
  ~ModeScope() {
    ModeScope** link = &innermost();
    while (*link != nullptr && *link != this) link = &(*link)->outer_;
    if (*link == this) *link = outer_;
  }
  ModeScope(const ModeScope&) = delete;
  ModeScope& operator=(const ModeScope&) = delete;

  static const Modes* in_force() {
    return innermost() != nullptr ? innermost()->modes_.get() : nullptr;
  }

 private:
  static ModeScope*& innermost() {
    static constinit thread_local ModeScope* scope = nullptr;
    return scope;
  }

  std::shared_ptr<const Modes> modes_;
  ModeScope* outer_;
};

/// Null outside every guard, which is all that most ops need to know.
inline const Modes* modes() { return ModeScope::in_force(); }
inline std::shared_ptr<const Modes> shared_modes() {
  return modes() ? modes()->shared_from_this() : nullptr;
}

/// Those in force, with a change.
template <typename Change>
std::shared_ptr<const Modes> changed_modes(const Change& change) {
  auto changed = std::make_shared<Modes>(modes() ? *modes() : Modes());
  change(*changed);
  return changed;
}

inline std::optional<Dtype> autocast_dtype() { return modes() ? modes()->autocast : std::nullopt; }

inline bool is_capturing() { return modes() != nullptr && modes()->is_capturing; }

inline int stream_number(Device device) {
  if (const Modes* all = modes()) {
    for (const auto& [place, number] : all->streams) {
      if (place == device) return number;
    }
  }
  return 0;
}

/// Which of the default stream's recordings this thread uses.
struct DefaultRecording {
  int number = 0;
  /// Collectives need one order, so a thread that records them keeps to the shared recording.
  bool is_fixed = false;

  static DefaultRecording& of_thread() {
    static constinit thread_local DefaultRecording own;
    return own;
  }
};

inline int recording_number(int stream) {
  return stream == 0 ? DefaultRecording::of_thread().number : stream;
}

}  // namespace tarry::lazy
