#pragma once

#include <stdexcept>
#include <string>

#include <tarry/tarry.h>

// All that a run needs to go on is in one file, so that one rename commits it.

namespace gpt2 {

inline constexpr int64_t kCheckpointVersion = 1;

inline void save_checkpoint(const std::string& path, const tarry::nn::Module& model,
                            const tarry::optim::Optimizer& optimizer, int64_t steps_done) {
  tarry::TensorMap all = {{"format_version", tarry::tensor({kCheckpointVersion})},
                          {"steps_done", tarry::tensor({steps_done})},
                          {"random", tarry::get_rng_state()}};
  for (const auto& [name, tensor] : model.state_dict()) all["model." + name] = tensor;
  for (const auto& [name, tensor] : optimizer.state_dict()) all["optimizer." + name] = tensor;
  tarry::save(all, path);
}

/// Returns the number of steps that had been done.
inline int64_t load_checkpoint(const std::string& path, tarry::nn::Module& model,
                               tarry::optim::Optimizer& optimizer) {
  const tarry::TensorMap all = tarry::load(path);
  const auto part = [&](const std::string& prefix) {
    tarry::TensorMap found;
    for (const auto& [name, tensor] : all) {
      if (name.starts_with(prefix)) found[name.substr(prefix.size())] = tensor;
    }
    return found;
  };
  const auto entry = [&](const std::string& name) {
    if (!all.contains(name))
      throw std::runtime_error(path + " is no checkpoint: it has no '" + name + "'");
    return all.at(name);
  };
  if (entry("format_version").item<int64_t>() != kCheckpointVersion)
    throw std::runtime_error(path + " has another format version than this program reads");
  tarry::set_rng_state(entry("random"));
  const auto steps_done = entry("steps_done").item<int64_t>();
  model.load_state_dict(part("model."));
  optimizer.load_state_dict(part("optimizer."));
  return steps_done;
}

}  // namespace gpt2
