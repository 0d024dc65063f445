// A checkpointed function also uses tensors that are not among its inputs, and only watching its
// ops shows which. Those that it reads, such as weights, must not change before it runs again.
// Those that it writes, such as a batch norm's statistics, are its *state*: the second run starts
// from the state that the first one did, and what it writes is undone.

#include <map>
#include <set>

#include "lazy/autograd/engine.h"
#include "lazy/autograd/joint.h"
#include "lazy/recording/generator.h"
#include "tarry/autograd.h"
#include "tarry/grad_mode.h"
#include "tarry/modes.h"

namespace tarry::autograd {
namespace {

using lazy::impl;
using lazy::Storage;

constexpr std::string_view kName = "checkpoint";

Tensor whole(const std::shared_ptr<Storage>& storage) {
  return lazy::TensorImpl::wrap(
      {.storage = storage, .layout = graph::Layout::dense(storage->type.sizes)});
}

/// The storages that a function used and did not make.
class Captures {
 public:
  /// Runs the function for the first time.
  Tensors watch(const std::function<Tensors()>& function) {
    std::set<Handle, std::owner_less<>> made;
    const OpObserver observer(ObserverLevel::BelowAutograd, [&](const ObservedOp& op) {
      for (const Tensor& input : op.inputs) {
        if (!made.contains(impl(input).storage)) use_of(impl(input).storage);
      }
      for (const Tensor& output : op.outputs) {
        const std::shared_ptr<Storage>& storage = impl(output).storage;
        // An op's result is new, and only an op in place gives one that has been written.
        if (storage->writes == 0) {
          made.insert(storage);
        } else if (!made.contains(storage)) {
          use_of(storage).is_state = true;
        }
      }
    });
    Tensors outputs = function();
    for (auto& [storage, use] : uses_) {
      if (!use.is_state) use.first_value = {};
    }
    return outputs;
  }

  /// Runs it again. If that fails, the state is put back all the same.
  void replay(const std::function<void()>& function) const {
    check_unchanged();
    std::vector<Snapshot> later;
    for (const auto& [handle, use] : uses_) {
      const std::shared_ptr<Storage> storage = handle.lock();
      if (!storage || !use.is_state) continue;
      const Tensor state = whole(storage);
      later.push_back({.state = state, .value = state.clone(), .version = storage->version});
      state.copy_(use.first_value);
    }
    const auto put_back = [&] {
      for (const auto& [state, value, version] : later) {
        state.copy_(value);
        // The value is the same again, so whatever saved it for backward may still use it.
        impl(state).storage->version = version;
      }
    };
    try {
      function();
    } catch (...) {
      put_back();
      throw;
    }
    put_back();
  }

 private:
  using Handle = std::weak_ptr<Storage>;

  struct Use {
    uint64_t version;
    /// A clone, which costs nothing unless it outlives a cut.
    Tensor first_value;
    bool is_state = false;
  };

  struct Snapshot {
    Tensor state;
    Tensor value;
    uint64_t version;
  };

  Use& use_of(const std::shared_ptr<Storage>& storage) {
    if (const auto found = uses_.find(storage); found != uses_.end()) return found->second;
    return uses_[storage] = {.version = storage->version, .first_value = whole(storage).clone()};
  }

  void check_unchanged() const {
    for (const auto& [handle, use] : uses_) {
      const std::shared_ptr<Storage> storage = handle.lock();
      if (!storage || use.is_state || storage->version == use.version) continue;
      fail("backward: {} needs a tensor of shape {} that was changed in place after it was used",
           kName, storage->type.sizes);
    }
  }

  std::map<Handle, Use, std::owner_less<>> uses_;
};

}  // namespace

Tensors checkpoint(const std::function<Tensors(const Tensors&)>& function, const Tensors& inputs) {
  if (!lazy::grad_enabled()) return function(inputs);
  std::vector<bool> tracked;
  for (const Tensor& input : inputs) tracked.push_back(lazy::tracks(input));
  const auto captures = std::make_shared<Captures>();

  const auto again = [function, captures, tracked, saved = lazy::save_all(inputs),
                      random = lazy::random_state(),
                      autocast = lazy::autocast_dtype()](const Tensors& given) {
    if (lazy::grad_enabled()) fail("checkpoint: it has no second derivative");
    Tensors leaves = lazy::get_all(kName, saved);
    for (size_t i = 0; i < leaves.size(); ++i) {
      if (tracked[i]) leaves[i] = leaves[i].contiguous().requires_grad_();
    }
    captures->replay([&] {
      Tensors outputs;
      {
        const detail::GradMode with_gradients(true);
        const lazy::ReplayedRandomness same_numbers(random);
        const AutocastGuard same_casts(autocast);
        outputs = function(leaves);
      }
      if (outputs.size() != given.size())
        fail("checkpoint: the function gave {} results, and then {}", given.size(), outputs.size());
      lazy::run_backward(outputs, given, {});
    });
    for (Tensor& leaf : leaves) leaf = leaf.defined() ? leaf.grad() : Tensor();
    return leaves;
  };
  Tensors outputs = captures->watch([&] {
    const NoGradGuard no_grad;
    return function(inputs);
  });
  return lazy::with_history(kName, std::move(outputs), inputs, again, /*has_hidden_inputs=*/true);
}

}  // namespace tarry::autograd
