#pragma once

#include <filesystem>
#include <vector>

#include <tarry/tarry.h>

namespace gpt2 {

namespace nn = tarry::nn;
using tarry::Tensor;

struct Config {
  int64_t vocabulary;
  int64_t positions;
  int64_t width;
  int64_t heads;
  int64_t layers;
  double epsilon;
  /// The residual branches' rate, which here serves the embeddings and attention too.
  double dropout;

  /// From a config.json as `transformers` writes it.
  static Config read(const std::filesystem::path& path);
};

/// A linear layer whose weight is [inputs, outputs], as the published files have it.
struct Projection : nn::Module {
  Projection(int64_t inputs, int64_t outputs);
  Tensor operator()(const Tensor& x) const { return tarry::linear(x, weight.t(), bias); }

  Tensor weight;
  Tensor bias;
};

struct Attention : nn::Module {
  explicit Attention(const Config& config) : config(config) {}
  Tensor operator()(const Tensor& x) const;

  Config config;
  Projection input = register_module("c_attn", Projection(config.width, 3 * config.width));
  Projection output = register_module("c_proj", Projection(config.width, config.width));
};

struct FeedForward : nn::Module {
  explicit FeedForward(int64_t width) : width(width) {}
  Tensor operator()(const Tensor& x) const { return down(tarry::gelu(up(x), "tanh")); }

  int64_t width;
  Projection up = register_module("c_fc", Projection(width, 4 * width));
  Projection down = register_module("c_proj", Projection(4 * width, width));
};

struct Block : nn::Module {
  explicit Block(const Config& config) : config(config) {}
  Tensor operator()(const Tensor& x) const;

  Config config;
  nn::LayerNorm norm1 =
      register_module("ln_1", nn::LayerNorm(config.width, {.eps = config.epsilon}));
  Attention attention = register_module("attn", Attention(config));
  nn::LayerNorm norm2 =
      register_module("ln_2", nn::LayerNorm(config.width, {.eps = config.epsilon}));
  FeedForward mlp = register_module("mlp", FeedForward(config.width));
};

struct Blocks : nn::Module {
  explicit Blocks(const Config& config);

  std::vector<Block> all;
};

/// GPT-2 (Radford and others, OpenAI, 2019). The output layer shares the token embedding's weight.
struct Model : nn::Module {
  explicit Model(const Config& config) : config(config) {}

  /// From a folder that holds config.json, and model.safetensors or its shards with their index.
  static Model load(const std::filesystem::path& folder);

  /// From [samples, length] token ids to [samples, length, vocabulary] logits.
  Tensor operator()(const Tensor& ids) const;

  Config config;
  nn::Embedding tokens = register_module("wte", nn::Embedding(config.vocabulary, config.width));
  nn::Embedding positions = register_module("wpe", nn::Embedding(config.positions, config.width));
  Blocks blocks = register_module("h", Blocks(config));
  nn::LayerNorm norm =
      register_module("ln_f", nn::LayerNorm(config.width, {.eps = config.epsilon}));
};

}  // namespace gpt2
