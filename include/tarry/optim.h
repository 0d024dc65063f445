#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <functional>
#include <vector>

#include "tarry/files.h"
#include "tarry/tensor.h"

// The updates are PyTorch's. A change to options() holds from the next step on, and compiles
// nothing: that is how a learning rate follows a schedule.

namespace tarry::lazy {
class AdamUpdate;
}

namespace tarry::optim {

/// What the optimizers below share. It is not a base for others.
class TARRY_API Optimizer {
 public:
  virtual ~Optimizer() = default;
  Optimizer(Optimizer&&) = default;
  Optimizer& operator=(Optimizer&&) = default;

  /// Records the update of each parameter that has a gradient. It does not cut.
  virtual void step() = 0;
  /// Makes every gradient absent, which frees it.
  void zero_grad();

  /// Of all groups, in the order in which they were given.
  const std::vector<Tensor>& parameters() const { return parameters_; }
  size_t group_count() const { return group_of_.back() + 1; }
  virtual double& learning_rate(size_t group = 0) = 0;

  /// What it has learned of each parameter, by the parameter's number. The options are not in it.
  /// The tensors share their elements with it, so save them before the next step.
  TensorMap state_dict() const;
  /// If anything in `state` does not fit, it throws and changes nothing.
  void load_state_dict(const TensorMap& state);

 private:
  friend class SGD;
  friend class Adam;
  friend class AdamW;

  /// `roles` name the tensors that it keeps for each parameter.
  Optimizer(const std::vector<Tensor>& parameters, std::vector<const char*> roles);

  void add_group(const std::vector<Tensor>& parameters);
  /// Calls `update` on each parameter that has a gradient, with no gradients of its own.
  void for_each_gradient(const std::function<void(size_t number, const Tensor& parameter,
                                                  const Tensor& gradient)>& update) const;
  size_t group_of(size_t parameter) const { return group_of_[parameter]; }
  /// `group`, if there is one of that number.
  size_t checked(size_t group) const;
  /// It starts at zero when it is first needed, and again if its first step failed.
  const Tensor& state(size_t parameter, size_t role);
  /// With one update for each group.
  void step_adam(std::vector<lazy::AdamUpdate> updates);

  std::vector<const char*> roles_;
  std::vector<Tensor> parameters_;
  std::vector<size_t> group_of_;
  std::vector<std::vector<Tensor>> states_;
};

struct SGDOptions {
  double lr = 1e-3;
  double momentum = 0;
  double weight_decay = 0;
};

class TARRY_API SGD : public Optimizer {
 public:
  explicit SGD(const std::vector<Tensor>& parameters, const SGDOptions& options = {});

  void add_param_group(const std::vector<Tensor>& parameters, const SGDOptions& options);
  SGDOptions& options(size_t group = 0) { return options_[checked(group)]; }
  double& learning_rate(size_t group = 0) override { return options(group).lr; }
  void step() override;

 private:
  std::deque<SGDOptions> options_;
};

struct AdamOptions {
  double lr = 1e-3;
  std::array<double, 2> betas = {0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 0;
};

/// Its weight decay is added to the gradient.
class TARRY_API Adam : public Optimizer {
 public:
  explicit Adam(const std::vector<Tensor>& parameters, const AdamOptions& options = {});

  void add_param_group(const std::vector<Tensor>& parameters, const AdamOptions& options);
  AdamOptions& options(size_t group = 0) { return options_[checked(group)]; }
  double& learning_rate(size_t group = 0) override { return options(group).lr; }
  void step() override;

 private:
  std::deque<AdamOptions> options_;
};

struct AdamWOptions {
  double lr = 1e-3;
  std::array<double, 2> betas = {0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 1e-2;
};

/// Its weight decay shrinks the weights themselves.
class TARRY_API AdamW : public Optimizer {
 public:
  explicit AdamW(const std::vector<Tensor>& parameters, const AdamWOptions& options = {});

  void add_param_group(const std::vector<Tensor>& parameters, const AdamWOptions& options);
  AdamWOptions& options(size_t group = 0) { return options_[checked(group)]; }
  double& learning_rate(size_t group = 0) override { return options(group).lr; }
  void step() override;

 private:
  std::deque<AdamWOptions> options_;
};

/// Scales each group's learning rate, as it is now, by `factor(step number)`. The optimizer must
/// outlive it.
class TARRY_API LambdaLR {
 public:
  /// To resume, give the number of steps that have been taken.
  LambdaLR(Optimizer& optimizer, std::function<double(int64_t)> factor, int64_t first_step = 0);

  /// Call it after the optimizer's.
  void step() { go_to(step_ + 1); }

 private:
  void go_to(int64_t step);

  Optimizer& optimizer_;
  std::function<double(int64_t)> factor_;
  std::vector<double> base_rates_;
  int64_t step_ = 0;
};

/// A factor that rises in a line from 0 to 1, and then falls to 0 along a cosine.
TARRY_API std::function<double(int64_t)> cosine_with_warmup(int64_t warmup_steps,
                                                            int64_t total_steps);

}  // namespace tarry::optim
