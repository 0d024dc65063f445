#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tarry/export.h"
#include "tarry/tensor.h"

// A mode holds on one thread for as long as its guard lives, and guards nest. It acts when an op is
// recorded, so it does not matter where the cut falls or what has been compiled before.

namespace tarry {

namespace lazy {
struct Modes;
class ModeScope;
}  // namespace lazy

namespace detail {

class TARRY_API ModeGuard {
 public:
  ModeGuard(const ModeGuard&) = delete;
  ModeGuard& operator=(const ModeGuard&) = delete;

 protected:
  explicit ModeGuard(const std::function<void(lazy::Modes&)>& change);
  ~ModeGuard();

 private:
  std::unique_ptr<lazy::ModeScope> scope_;
};

}  // namespace detail

/// Matmuls, convolutions and attention round their operands to a 16-bit float and give one. Sums,
/// norms, softmax, losses, exponentials and logarithms give float32. Float64 is left alone.
class TARRY_API AutocastGuard : detail::ModeGuard {
 public:
  /// With std::nullopt it turns an outer one off.
  explicit AutocastGuard(std::optional<Dtype> dtype = kBFloat16);
};

enum class MatmulPrecision : uint8_t {
  Highest,
  /// A GPU may round float32 operands to TensorFloat-32. The CPU does not.
  High,
};

/// For matmuls, convolutions and attention, and for their gradients whenever those are recorded.
/// It overrides cuda::set_allow_tf32.
class TARRY_API MatmulPrecisionGuard : detail::ModeGuard {
 public:
  explicit MatmulPrecisionGuard(MatmulPrecision precision);
};

enum class ObserverLevel : uint8_t {
  /// Each op that the program calls, once, with its tensors' histories. Nothing of backward.
  AboveAutograd,
  /// Each primitive that is recorded, backward's too, with no histories.
  BelowAutograd,
};

/// Its strings last until the observer returns.
struct ObservedOp {
  /// The op that the program called, or in backward the one whose gradient this is a part of.
  std::string_view name;
  /// Empty above autograd.
  std::string_view primitive;
  bool in_backward = false;
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
};

/// Is called after each op. Views are not ops, and no observer sees what an observer records.
class TARRY_API OpObserver : detail::ModeGuard {
 public:
  OpObserver(ObserverLevel level, std::function<void(const ObservedOp&)> observer);
};

/// Tests every value that this thread records while it lives, on the device and with no wait.
class TARRY_API NanFinder {
 public:
  NanFinder();
  ~NanFinder();

  /// Which op first gave a NaN, if any has. It is a read.
  std::optional<std::string> first(
      std::source_location where = std::source_location::current()) const;

 private:
  class Findings;

  std::shared_ptr<Findings> findings_;
  OpObserver observer_;
};

}  // namespace tarry
