#include "python/bridge/generator.h"

#include <ATen/ops/empty.h>

#include "python/bridge/storage.h"

namespace tarry::python {
namespace {

/// A stored state is the seed and the counter, which is how DTensor reads it. In version 1 those
/// came after a word for the version, so the length tells the two apart.
using Words = std::array<uint64_t, 2>;
using FirstWords = std::array<uint64_t, 3>;

class Philox final : public c10::GeneratorImpl {
 public:
  explicit Philox(lazy::RandomState state)
      : GeneratorImpl(torch_device(), c10::DispatchKeySet(kDispatchKey)), state_(state) {}

  void set_current_seed(uint64_t seed) override { state_ = {.seed = seed}; }
  uint64_t current_seed() const override { return state_.seed; }
  void set_offset(uint64_t offset) override { state_.counter = offset; }
  uint64_t get_offset() const override { return state_.counter; }

  uint64_t seed() override {
    set_current_seed(c10::detail::getNonDeterministicRandom());
    return state_.seed;
  }

  c10::intrusive_ptr<c10::TensorImpl> get_state() const override {
    const Words words = {state_.seed, state_.counter};
    const at::Tensor bytes = at::empty({sizeof words}, at::kByte);
    std::memcpy(bytes.data_ptr(), words.data(), sizeof words);
    return bytes.getIntrusivePtr();
  }

  void set_state(const c10::TensorImpl& bytes) override {
    at::detail::check_rng_state(bytes);
    FirstWords words = {1};
    const auto count = static_cast<size_t>(bytes.numel());
    TORCH_CHECK(count == sizeof(Words) || count == sizeof(FirstWords), "tarry: a random state has ",
                sizeof(Words), " bytes, got ", count);
    std::memcpy(count == sizeof(Words) ? &words[1] : words.data(), bytes.data(), count);
    TORCH_CHECK(words[0] == 1, "tarry: a random state of ", count,
                " bytes has format version 1, got ", words[0]);
    state_ = {.seed = words[1], .counter = words[2]};
  }

 private:
  Philox* clone_impl() const override { return new Philox(state_); }

  lazy::RandomState state_;
};

constinit thread_local const at::Generator* substitute = nullptr;

lazy::RandomState state_of(const at::Generator& generator) {
  return {.seed = generator.current_seed(), .counter = generator.get_offset()};
}

at::Generator checked(at::Generator generator) {
  TORCH_CHECK(substitute == nullptr || generator == *substitute,
              "tarry: a draw from a generator of the user's cannot be replayed");
  TORCH_CHECK(generator.device().type() == kDeviceType,
              "Expected a 'tarry' device type for generator but found '", generator.device().type(),
              "'");
  return generator;
}

}  // namespace

at::Generator new_generator() {
  return at::make_generator<Philox>(lazy::RandomState{.seed = c10::default_rng_seed_val});
}

const at::Generator& default_generator() {
  static const at::Generator& generator = *new at::Generator(new_generator());
  return substitute != nullptr ? *substitute : generator;
}

lazy::RandomState take_draws(uint64_t count) {
  at::Generator generator = default_generator();
  const std::scoped_lock lock(generator.mutex());
  const lazy::RandomState state = state_of(generator);
  generator.set_offset(state.counter + count);
  return state;
}

SubstituteGenerator::SubstituteGenerator(lazy::RandomState state)
    : generator_(at::make_generator<Philox>(state)),
      outer_(std::exchange(substitute, &generator_)) {}
SubstituteGenerator::~SubstituteGenerator() { substitute = outer_; }
lazy::RandomState SubstituteGenerator::state() const { return state_of(generator_); }

Drawing::Drawing(at::Generator generator)
    : generator_(checked(std::move(generator))),
      lock_(generator_.mutex()),
      randomness_(state_of(generator_)) {}

Drawing::~Drawing() { generator_.set_offset(lazy::random_state().counter); }

}  // namespace tarry::python
