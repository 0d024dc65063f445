// Runs or fine-tunes GPT-2 on token ids from a file. prepare.py fetches the model and makes one.

#include <cerrno>
#include <charconv>
#include <filesystem>
#include <iostream>
#include <random>
#include <sstream>
#include <system_error>

#include <CLI/CLI.hpp>
#include <fmt/format.h>
#include <unistd.h>

#include "../tilde.h"
#include "checkpoint.h"
#include "model.h"
#include "text_file.h"

namespace gpt2 {
namespace {

struct Settings {
  std::string model;
  std::string tokens;
  std::string logits;
  std::string checkpoint;
  int64_t steps = 100;
  int64_t stop_after = 0;
  int64_t save_every = 20;
  int64_t batch_size = 2;
  int64_t length = 128;
  int64_t accumulate = 4;
  double lr = 5e-5;
  uint32_t seed = 0;
  bool autocast = false;
};

std::vector<int64_t> read_tokens(const std::string& path, int64_t vocabulary) {
  std::istringstream text(read_text(path));
  std::vector<int64_t> ids;
  for (std::string word; text >> word;) {
    int64_t id = 0;
    const char* const last = word.data() + word.size();
    const auto [end, error] = std::from_chars(word.data(), last, id);
    if (error != std::errc() || end != last || id < 0 || id >= vocabulary) {
      throw std::runtime_error(fmt::format(
          "{}: token {} is not a number from 0 to {}: '{:.20}'. The file must hold ids with white "
          "space between them, as prepare.py writes",
          path, ids.size() + 1, vocabulary - 1, word));
    }
    ids.push_back(id);
  }
  if (ids.empty()) throw std::runtime_error(path + " has no tokens");
  return ids;
}

/// It makes a file beside `path`, so that no run finds out after hours that it cannot save.
void check_can_save(const std::string& path) {
  if (std::filesystem::is_directory(path))
    throw std::runtime_error(fmt::format("cannot save to {}: it is a folder, not a file", path));
  std::string trial = path + ".XXXXXX";
  const int file = mkstemp(trial.data());
  if (file < 0) {
    const std::error_code error(errno, std::generic_category());
    throw std::system_error(error, fmt::format("cannot save in the folder of {}", path));
  }
  close(file);
  std::filesystem::remove(trial);
}

void write_logits(Model& model, const std::vector<int64_t>& ids, const Settings& settings) {
  const tarry::NoGradGuard no_grad;
  model.eval();
  const Tensor logits = model(tarry::tensor(ids).slice(0, 0, settings.length).unsqueeze(0));
  tarry::save({{"logits", logits[0]}}, settings.logits);
}

/// Stretches of the text, each one token longer than the model sees.
Tensor sample(const std::vector<int64_t>& ids, const Settings& settings, std::mt19937_64& random) {
  std::vector<int64_t> rows;
  for (int64_t row = 0; row < settings.batch_size; ++row) {
    const auto first =
        ids.begin() + static_cast<int64_t>(random() % (ids.size() - settings.length));
    rows.insert(rows.end(), first, first + settings.length + 1);
  }
  return tarry::tensor(rows, {settings.batch_size, settings.length + 1});
}

Tensor loss_of(const Model& model, const Tensor& rows, const Settings& settings) {
  const tarry::AutocastGuard autocast(settings.autocast ? std::optional(tarry::kBFloat16)
                                                        : std::nullopt);
  return tarry::cross_entropy(model(rows.slice(1, 0, -1)).flatten(0, 1),
                              rows.slice(1, 1).flatten());
}

void fine_tune(Model& model, const std::vector<int64_t>& ids, const Settings& settings) {
  if (std::ssize(ids) <= settings.length) {
    throw std::runtime_error(fmt::format("a sample takes {} tokens, but there are only {}",
                                         settings.length + 1, ids.size()));
  }
  tarry::manual_seed(settings.seed);
  tarry::optim::AdamW optimizer(model.parameters(), {.lr = settings.lr});
  int64_t step = std::filesystem::exists(settings.checkpoint)
                     ? load_checkpoint(settings.checkpoint, model, optimizer)
                     : 0;
  tarry::optim::LambdaLR schedule(
      optimizer, tarry::optim::cosine_with_warmup(settings.steps / 10, settings.steps), step);
  tarry::mark_step();
  tarry::reset_peak_memory_stats();

  const int64_t last =
      settings.stop_after > 0 ? std::min(settings.stop_after, settings.steps) : settings.steps;
  while (step < last) {
    // A step's samples depend on its number alone, so a resumed run draws the same.
    std::seed_seq seeds = {settings.seed, static_cast<uint32_t>(step)};
    std::mt19937_64 random(seeds);
    const Tensor total = tarry::zeros({});
    for (int64_t part = 0; part < settings.accumulate; ++part) {
      {
        const Tensor loss =
            loss_of(model, sample(ids, settings, random), settings) / settings.accumulate;
        loss.backward();
        total += loss.detach();
      }
      tarry::mark_step();
    }
    nn::utils::clip_grad_norm_(model.parameters(), 1);
    optimizer.step();
    optimizer.zero_grad();
    schedule.step();
    tarry::mark_step();

    fmt::print("step {} loss {}\n", ++step, total.item<float>());
    std::fflush(stdout);
    if (!settings.checkpoint.empty() && (step % settings.save_every == 0 || step == last))
      save_checkpoint(settings.checkpoint, model, optimizer, step);
  }
  fmt::print("peak {} bytes\n", tarry::max_memory_allocated());
}

}  // namespace
}  // namespace gpt2

int main(int argc, char** argv) try {
  gpt2::Settings settings;
  CLI::App app("Fine-tune GPT-2, or write its logits", "gpt2");
  const CLI::Range count(1, 1'000'000'000);
  app.option_defaults()->always_capture_default();
  app.add_option("--model", settings.model,
                 "A folder with config.json, and safetensors whole or in shards")
      ->transform(expand_tilde)
      ->required();
  app.add_option("--tokens", settings.tokens, "Token ids, with white space between them")
      ->transform(expand_tilde)
      ->required()
      ->check(CLI::ExistingFile);
  app.add_option("--logits", settings.logits,
                 "Write the first tokens' logits there, and do not train")
      ->transform(expand_tilde);
  app.add_option("--checkpoint", settings.checkpoint,
                 "A file to save to, and to resume from if it exists")
      ->transform(expand_tilde);
  app.add_option("--steps", settings.steps, "Updates in the whole run")->check(count);
  app.add_option("--stop-after", settings.stop_after, "Stop early, after this step")->check(count);
  app.add_option("--save-every", settings.save_every, "Steps between checkpoints")->check(count);
  app.add_option("--batch-size", settings.batch_size, "Samples in a micro-batch")->check(count);
  app.add_option("--length", settings.length, "Tokens in a sample")->check(count);
  app.add_option("--accumulate", settings.accumulate, "Micro-batches in a step")->check(count);
  app.add_option("--lr", settings.lr, "The peak learning rate");
  app.add_option("--seed", settings.seed, "For the samples and the dropout");
  app.add_flag("--autocast", settings.autocast, "Train under bfloat16 autocast");
  CLI11_PARSE(app, argc, argv);

  const std::string& output = settings.logits.empty() ? settings.checkpoint : settings.logits;
  if (!output.empty()) gpt2::check_can_save(output);
  gpt2::Model model = gpt2::Model::load(settings.model);
  tarry::mark_step();
  const std::vector<int64_t> ids = gpt2::read_tokens(settings.tokens, model.config.vocabulary);
  settings.logits.empty() ? gpt2::fine_tune(model, ids, settings)
                          : gpt2::write_logits(model, ids, settings);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << "\n";
  return 1;
}
