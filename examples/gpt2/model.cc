#include "model.h"

#include <set>
#include <stdexcept>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "text_file.h"

namespace gpt2 {
namespace {

namespace fs = std::filesystem;

/// What `read` makes of a file's JSON. An error names the file.
template <typename Read>
auto read_json(const fs::path& path, Read read) {
  const std::string text = read_text(path);
  try {
    return read(nlohmann::json::parse(text));
  } catch (const std::exception& error) {
    throw std::runtime_error(fmt::format("{}: {}", path.string(), error.what()));
  }
}

Config config_of(const nlohmann::json& json) {
  // The weights of a variant would load, and give other logits.
  const nlohmann::json assumed = {{"activation_function", "gelu_new"},
                                  {"scale_attn_weights", true},
                                  {"scale_attn_by_inverse_layer_idx", false},
                                  {"tie_word_embeddings", true}};
  for (const auto& [key, value] : assumed.items()) {
    if (json.contains(key) && json.at(key) != value)
      throw std::runtime_error(fmt::format("its {} is not {}", key, value.dump()));
  }
  return {.vocabulary = json.at("vocab_size"),
          .positions = json.at("n_positions"),
          .width = json.at("n_embd"),
          .heads = json.at("n_head"),
          .layers = json.at("n_layer"),
          .epsilon = json.value("layer_norm_epsilon", 1e-5),
          .dropout = json.value("resid_pdrop", 0.1)};
}

std::set<std::string> shards_of(const nlohmann::json& index) {
  std::set<std::string> shards;
  for (const nlohmann::json& shard : index.at("weight_map"))
    shards.insert(shard.get<std::string>());
  return shards;
}

/// As in `transformers`, a whole file is preferred to shards.
tarry::TensorMap load_weights(const fs::path& folder) {
  const fs::path whole = folder / "model.safetensors";
  const fs::path index = folder / "model.safetensors.index.json";
  if (fs::exists(whole) || !fs::exists(index)) return tarry::load(whole);
  tarry::TensorMap weights;
  for (const std::string& shard : read_json(index, shards_of))
    weights.merge(tarry::load(folder / shard));
  return weights;
}

}  // namespace

Config Config::read(const fs::path& path) { return read_json(path, config_of); }

Projection::Projection(int64_t inputs, int64_t outputs)
    : weight(register_parameter("weight", tarry::randn({inputs, outputs}) * 0.02)),
      bias(register_parameter("bias", tarry::zeros(outputs))) {}

Tensor Attention::operator()(const Tensor& x) const {
  const Tensor parts =
      input(x).view({x.size(0), x.size(1), 3, config.heads, -1}).permute({2, 0, 3, 1, 4});
  const Tensor mixed = tarry::scaled_dot_product_attention(
      parts[0], parts[1], parts[2],
      {.dropout_p = is_training() ? config.dropout : 0, .is_causal = true});
  return output(mixed.transpose(1, 2).reshape(x.sizes()));
}

Tensor Block::operator()(const Tensor& x) const {
  const Tensor y = x + tarry::dropout(attention(norm1(x)), config.dropout, is_training());
  return y + tarry::dropout(mlp(norm2(y)), config.dropout, is_training());
}

Blocks::Blocks(const Config& config) {
  for (int64_t i = 0; i < config.layers; ++i)
    all.push_back(register_module(std::to_string(i), Block(config)));
}

Model Model::load(const fs::path& folder) {
  constexpr std::string_view kPrefix = "transformer.";
  Model model(Config::read(folder / "config.json"));
  tarry::TensorMap weights;
  for (const auto& [name, tensor] : load_weights(folder)) {
    // Some files also hold the causal masks, and the shared weight a second time.
    if (name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias") ||
        name == "lm_head.weight")
      continue;
    weights[name.substr(name.starts_with(kPrefix) ? kPrefix.size() : 0)] = tensor;
  }
  model.load_state_dict(weights);
  return model;
}

Tensor Model::operator()(const Tensor& ids) const {
  if (ids.size(1) > config.positions) {
    throw std::runtime_error(
        fmt::format("the model takes {} tokens at most, got {}", config.positions, ids.size(1)));
  }
  Tensor x = tarry::dropout(tokens(ids) + positions.weight.slice(0, 0, ids.size(1)), config.dropout,
                            is_training());
  for (const Block& block : blocks.all) x = block(x);
  return tarry::linear(norm(x), tokens.weight);
}

}  // namespace gpt2
