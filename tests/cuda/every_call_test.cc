// Each call that a training step makes of the driver, cuBLASLt and nvJitLink fails in turn.

#include <future>
#include <optional>

#include <cublasLt.h>
#include <cuda.h>
#include <nvJitLink.h>

#include "tests/cuda/simulated.h"

namespace tarry::test {
namespace {

using testing::HasSubstr;

constexpr int64_t kFeatures = 4;

class Trainer {
 public:
  explicit Trainer(int64_t batch) : batch_(batch) { mark_step(); }

  void step() {
    const Tensor x = tensor(std::vector(batch_ * kFeatures, 0.25F), {batch_, kFeatures});
    mse_loss(layer_(x), x).backward();
    optimizer_.step();
    optimizer_.zero_grad();
    mark_step();
  }

  std::vector<float> weights() const { return floats(layer_.weight); }

 private:
  static nn::Linear first_layer() {
    manual_seed(0);
    return {kFeatures, kFeatures};
  }

  int64_t batch_;
  nn::Linear layer_ = first_layer();
  optim::SGD optimizer_{layer_.parameters(), {.lr = 0.1}};
};

int status_for(std::string_view function) {
  if (function.starts_with("nvJitLink")) return NVJITLINK_ERROR_INTERNAL;
  if (function.starts_with("cublas")) return CUBLAS_STATUS_INTERNAL_ERROR;
  return CUDA_ERROR_UNKNOWN;
}

template <typename Action>
std::optional<std::string> error_of(const Action& action) {
  try {
    action();
    return std::nullopt;
  } catch (const Error& error) {
    return error.what();
  }
}

/// The first step is compiled and loaded, the second captured, and later ones replayed.
struct Scene {
  const char* name;
  /// A function that the step calls only if the scene is what its name says.
  const char* sign;
  int earlier_steps = 0;
  /// Each device has few streams, so then only the calls that a used one spares are failed.
  bool on_new_stream = false;
};

std::ostream& operator<<(std::ostream& out, const Scene& scene) { return out << scene.name; }

enum class Outcome : uint8_t { NotCalled, Dropped, Poisoned, Unharmed };

class EveryCall : public Simulated, public testing::WithParamInterface<Scene> {
 protected:
  /// Its kernels and matmuls are new to the process.
  static int64_t new_batch() {
    static int64_t batch = 1000;
    return batch += 4;
  }

  static Trainer ready_trainer(int64_t batch) {
    set_donation(true);
    Trainer trainer(batch);
    for (int i = 0; i < GetParam().earlier_steps; ++i) trainer.step();
    synchronize();
    // A later step would get other addresses, and so no capture.
    if (GetParam().earlier_steps == 0) allocator().release_cache();
    return trainer;
  }

  static void step(Trainer& trainer, bool on_new_stream) {
    const StreamGuard guard(on_new_stream ? Stream() : default_stream());
    trainer.step();
  }

  static simulator::Counters calls_of_step(int64_t batch, bool on_new_stream) {
    Trainer trainer = ready_trainer(batch);
    return counted([&] {
      step(trainer, on_new_stream);
      synchronize();
    });
  }

  static std::vector<std::string> functions_to_fail(int64_t batch) {
    // The default stream makes its events in its first steps.
    calls_of_step(new_batch(), false);
    const simulator::Counters usual = calls_of_step(batch, false);
    const bool is_new = GetParam().on_new_stream;
    const simulator::Counters made = is_new ? calls_of_step(batch, true) : usual;
    std::vector<std::string> functions;
    for (const auto& [function, count] : made.calls) {
      if (!is_new || usual.calls_to(function) == 0) functions.push_back(function);
    }
    return functions;
  }

  static Outcome fail(const std::string& function, uint64_t nth, int64_t batch) {
    SCOPED_TRACE(fmt::format("call {} of {}", nth, function));
    const Tensor bystander = tensor({1.0, 2.0});
    Trainer trainer = ready_trainer(batch);
    const std::vector<float> before = trainer.weights();

    testing::internal::CaptureStderr();
    simulator::fail_call(function, status_for(function), nth);
    const auto at_cut = error_of([&] { step(trainer, GetParam().on_new_stream); });
    const auto at_wait = error_of([] { synchronize(); });
    const bool was_called = simulator::cancel_failures() == 0;
    const std::string warning = testing::internal::GetCapturedStderr();
    if (!was_called) return Outcome::NotCalled;

    EXPECT_THAT(at_cut.value_or(at_wait.value_or(warning)), HasSubstr(function));
    EXPECT_THAT(floats(bystander), testing::ElementsAre(1, 2));
    if (at_cut) {
      EXPECT_EQ(trainer.weights(), before);
      trainer.step();
    }
    std::vector<float> after;
    if (const auto at_read = error_of([&] { after = trainer.weights(); })) {
      EXPECT_FALSE(at_cut);
      EXPECT_THAT(at_wait, testing::Optional(HasSubstr(function)));
      EXPECT_THAT(*at_read, HasSubstr(function));
      return Outcome::Poisoned;
    }
    Trainer undisturbed = ready_trainer(batch);
    undisturbed.step();
    EXPECT_EQ(after, undisturbed.weights());
    return at_cut ? Outcome::Dropped : Outcome::Unharmed;
  }
};

TEST_P(EveryCall, IsNamedAndLosesNoMoreThanItsStep) {
  const int64_t known_batch = new_batch();
  std::map<Outcome, int> outcomes;
  const std::vector<std::string> functions = functions_to_fail(known_batch);
  EXPECT_THAT(functions, testing::Contains(GetParam().sign));
  for (const std::string& function : functions) {
    // In a first step, only the rehearsal of a new matmul captures anything.
    const bool is_rehearsal = function.ends_with("Capture") || function == "cuGraphDestroy";
    const bool is_remembered = GetParam().earlier_steps == 0 &&
                               (is_rehearsal || status_for(function) != CUDA_ERROR_UNKNOWN);
    for (uint64_t nth = 1;; ++nth) {
      // A thread that could not put its context back takes that with it.
      const Outcome outcome = std::async(std::launch::async, fail, function, nth,
                                         is_remembered ? new_batch() : known_batch)
                                  .get();
      if (outcome == Outcome::NotCalled) {
        EXPECT_GT(nth, 1) << function;
        break;
      }
      ++outcomes[outcome];
    }
  }
  RecordProperty("dropped", outcomes[Outcome::Dropped]);
  RecordProperty("poisoned", outcomes[Outcome::Poisoned]);
  RecordProperty("unharmed", outcomes[Outcome::Unharmed]);
  EXPECT_GT(outcomes[Outcome::Dropped], 0);
  EXPECT_EQ(outcomes[Outcome::Poisoned] > 0, !GetParam().on_new_stream);
}

INSTANTIATE_TEST_SUITE_P(, EveryCall,
                         testing::Values(Scene{"Compiled", "nvJitLinkComplete"},
                                         Scene{"Captured", "cuStreamBeginCapture", 1},
                                         Scene{"Replayed", "cuGraphLaunch", 3},
                                         Scene{"OnANewStream", "cuEventCreate", 0, true}),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace tarry::test
