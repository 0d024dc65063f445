// Trains a classifier on Fashion-MNIST (Xiao, Rasul and Vollgraf, Zalando Research).
// Under mpirun, each rank takes its own micro-batches of every step.

#include <algorithm>
#include <chrono>
#include <cmath>
#include <iostream>
#include <numbers>
#include <numeric>
#include <random>
#include <vector>

#include <CLI/CLI.hpp>
#include <fmt/format.h>
#include <tarry/tarry.h>

#include "../tilde.h"
#include "dataset.h"
#include "models.h"
#include "progress_bar.h"

namespace fashion_mnist {
namespace {

using tarry::distributed::ProcessGroup;

struct Settings {
  std::string data = "/usr/share/datasets/fashion-mnist";
  std::string model = "mlp";
  int64_t epochs = 10;
  int64_t batch_size = 64;
  int64_t accumulate = 2;
  double lr = 2e-3;
  uint64_t seed = 0;
  bool json = false;
};

std::unique_ptr<Model> make_model(const std::string& name, int64_t pixels) {
  if (name == "cnn") return std::make_unique<Cnn>(pixels);
  return std::make_unique<Mlp>(pixels);
}

/// The share of the peak learning rate: a short linear warm-up, then a cosine down to zero.
double schedule(double progress) {
  constexpr double kWarmUp = 0.05;
  if (progress < kWarmUp) return progress / kWarmUp;
  return (1 + std::cos(std::numbers::pi * (progress - kWarmUp) / (1 - kWarmUp))) / 2;
}

Tensor shuffled_indices(int64_t count, std::mt19937_64& random) {
  std::vector<int64_t> indices(count);
  std::iota(indices.begin(), indices.end(), 0);
  std::ranges::shuffle(indices, random);
  return tarry::tensor(indices);
}

double accuracy(const Model& model, const Dataset& data) {
  const tarry::NoGradGuard no_grad;
  std::vector<Tensor> guesses;
  for (const Tensor& images : data.images.split(1000)) guesses.push_back(model(images).argmax(1));
  const Tensor correct = (tarry::cat(guesses) == data.labels).sum();
  return correct.item<double>() / static_cast<double>(data.size());
}

/// Adds one of `parts` micro-batches' share to the gradients, and returns its share of the loss.
Tensor add_gradients(const Model& model, const Dataset& data, const Tensor& batch, int64_t parts) {
  const Tensor logits = model(data.images.index_select(0, batch));
  const Tensor loss = tarry::cross_entropy(logits, data.labels.index_select(0, batch)) / parts;
  loss.backward();
  return loss.detach();
}

/// Returns the number of samples that it trained on.
int64_t train(const Model& model, const Dataset& data, const Settings& settings,
              const ProcessGroup& group) {
  // Samples that do not fill a last step sit the epoch out, so that every step has one shape.
  const int64_t step_size = settings.batch_size * settings.accumulate * group.size();
  const int64_t steps = data.size() / step_size;
  if (steps == 0) {
    throw std::runtime_error(
        fmt::format("a step takes {} samples, but there are only {}", step_size, data.size()));
  }
  const tarry::distributed::DataParallel parallel(model, group);
  tarry::optim::AdamW optimizer(model.parameters(), {.lr = settings.lr});
  std::mt19937_64 random(settings.seed);

  for (int64_t epoch = 0; epoch < settings.epochs; ++epoch) {
    const Tensor order = shuffled_indices(data.size(), random);
    // Summed on the device: reading each loss would make the host wait for every step.
    const Tensor total_loss = tarry::zeros({});
    tarry::mark_step();

    ProgressBar bar(fmt::format("epoch {}/{}", epoch + 1, settings.epochs), steps,
                    group.rank() == 0);
    for (int64_t step = 0; step < steps; ++step) {
      for (int64_t part = 0; part < settings.accumulate; ++part) {
        const int64_t first =
            step * step_size + (part * group.size() + group.rank()) * settings.batch_size;
        const Tensor batch = order.slice(0, first, first + settings.batch_size);
        total_loss += add_gradients(model, data, batch, settings.accumulate);
        if (part + 1 == settings.accumulate) parallel.average_gradients();
        tarry::mark_step();
      }
      const auto done = static_cast<double>(epoch * steps + step + 1);
      optimizer.options().lr =
          settings.lr * schedule(done / static_cast<double>(settings.epochs * steps + 1));
      optimizer.step();
      optimizer.zero_grad();
      tarry::mark_step();
      bar.advance();
    }
    if (group.size() > 1) group.all_reduce(total_loss, tarry::distributed::ReduceOp::Average);
    bar.finish(fmt::format("loss {:.4f}", total_loss.item<double>() / static_cast<double>(steps)));
  }
  return settings.epochs * steps * step_size;
}

void run(const Settings& settings) {
  const Dataset training = load(settings.data, "train");
  const Dataset test = load(settings.data, "t10k");
  if (test.images.size(1) != training.images.size(1)) {
    throw std::runtime_error("the training and test images in " + settings.data +
                             " differ in size");
  }
  const ProcessGroup group;
  tarry::manual_seed(settings.seed + group.rank());
  const std::unique_ptr<Model> model = make_model(settings.model, training.images.size(1));

  const auto start = std::chrono::steady_clock::now();
  const int64_t samples = train(*model, training, settings, group);
  const double seconds =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  group.close();
  if (group.rank() != 0) return;
  model->eval();
  const double test_accuracy = accuracy(*model, test);

  namespace metrics = tarry::metrics;
  if (settings.json) {
    fmt::print(R"({{"test_accuracy": {}, "graph_count": {}, "alias_count": {}, )"
               R"("compile_count": {}, "seconds": {:.3f}}})"
               "\n",
               test_accuracy, metrics::graph_count(), metrics::alias_count(),
               metrics::compile_count(), seconds);
    return;
  }
  fmt::print("test accuracy {:.2f}%\n", 100 * test_accuracy);
  fmt::print("{:.1f} s, {:.0f} samples/s\n", seconds, static_cast<double>(samples) / seconds);
  fmt::print("{} graphs, {} aliases, {} compiles\n", metrics::graph_count(), metrics::alias_count(),
             metrics::compile_count());
}

}  // namespace
}  // namespace fashion_mnist

int main(int argc, char** argv) try {
  fashion_mnist::Settings settings;
  CLI::App app("Train a classifier on Fashion-MNIST", "train");
  const CLI::Range count(1, 1'000'000);
  app.option_defaults()->always_capture_default();
  app.add_option("--data", settings.data, "The folder of the four IDX files, gzipped or not")
      ->transform(expand_tilde);
  app.add_option("--model", settings.model)->check(CLI::IsMember({"mlp", "cnn"}));
  app.add_option("--epochs", settings.epochs, "Passes over the data")->check(count);
  app.add_option("--batch-size", settings.batch_size, "Samples in a rank's micro-batch")
      ->check(count);
  app.add_option("--accumulate", settings.accumulate, "Micro-batches in a step")->check(count);
  app.add_option("--lr", settings.lr, "The peak learning rate");
  app.add_option("--seed", settings.seed, "For the weights and the shuffling");
  app.add_flag("--json", settings.json, "End with one line of JSON");
  CLI11_PARSE(app, argc, argv);
  fashion_mnist::run(settings);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << "\n";
  return 1;
}
