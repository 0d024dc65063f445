#include "benchmarks/workloads.h"

#include <vector>

namespace tarry::benchmarks {
namespace {

class Mlp : public Model {
 public:
  explicit Mlp(const std::vector<int64_t>& widths) {
    for (size_t i = 1; i < widths.size(); ++i) {
      layers_.push_back(register_module(std::to_string(i), nn::Linear(widths[i - 1], widths[i])));
    }
  }

  Tensor forward(const Tensor& x) const override {
    Tensor y = layers_[0](x);
    for (size_t i = 1; i < layers_.size(); ++i) y = layers_[i](y.relu());
    return y;
  }

 private:
  std::vector<nn::Linear> layers_;
};

class ResidualMlp : public Model {
 public:
  ResidualMlp(int64_t width, int depth)
      : head_(register_module("head", nn::Linear(width, kClasses))) {
    for (int i = 0; i < depth; ++i) {
      const nn::LayerNorm norm = register_module("norm" + std::to_string(i), nn::LayerNorm(width));
      blocks_.emplace_back(norm,
                           register_module("linear" + std::to_string(i), nn::Linear(width, width)));
    }
  }

  Tensor forward(const Tensor& x) const override {
    Tensor y = x;
    for (const auto& [norm, layer] : blocks_) y = y + gelu(layer(norm(y)));
    return head_(y);
  }

 private:
  std::vector<std::pair<nn::LayerNorm, nn::Linear>> blocks_;
  nn::Linear head_;
};

class UnrolledLstm : public Model {
 public:
  explicit UnrolledLstm(int64_t width)
      : gates_(register_module("gates", nn::Linear(2 * width, 4 * width))),
        head_(register_module("head", nn::Linear(width, kClasses))) {}

  Tensor forward(const Tensor& x) const override {
    Tensor hidden = zeros_like(x.select(1, 0));
    Tensor cell = hidden;
    for (const Tensor& token : x.unbind(1)) {
      const std::vector<Tensor> gate = gates_(cat({token, hidden}, 1)).chunk(4, 1);
      cell = gate[1].sigmoid() * cell + gate[0].sigmoid() * gate[2].tanh();
      hidden = gate[3].sigmoid() * cell.tanh();
    }
    return head_(hidden);
  }

 private:
  nn::Linear gates_;
  nn::Linear head_;
};

constexpr int64_t kVocabulary = 4096;
constexpr int64_t kTokens = 128;

class Gpt : public Model {
 public:
  Gpt(int64_t width, int64_t heads, int depth)
      : tokens_(register_module("tokens", nn::Embedding(kVocabulary, width))),
        positions_(register_parameter("positions", randn({kTokens, width}) * 0.02)),
        norm_(width),
        head_(width, kVocabulary) {
    for (int i = 0; i < depth; ++i)
      blocks_.push_back(register_module(std::to_string(i), Block(width, heads)));
    register_module("norm", norm_);
    register_module("head", head_);
  }

  Tensor forward(const Tensor& x) const override {
    Tensor y = tokens_(x) + positions_;
    for (const Block& block : blocks_) y = block(y);
    return head_(norm_(y));
  }

 private:
  struct Block : nn::Module {
    Block(int64_t width, int64_t heads) : width(width), heads(heads) {}

    Tensor operator()(const Tensor& x) const {
      const Tensor all =
          qkv(norm1(x)).view({x.size(0), kTokens, 3, heads, -1}).permute({2, 0, 3, 1, 4});
      const Tensor mixed =
          scaled_dot_product_attention(all[0], all[1], all[2], {.is_causal = true});
      const Tensor y = x + out(mixed.transpose(1, 2).reshape(x.sizes()));
      return y + down(gelu(up(norm2(y))));
    }

    int64_t width;
    int64_t heads;
    nn::LayerNorm norm1 = register_module("norm1", nn::LayerNorm(width));
    nn::Linear qkv = register_module("qkv", nn::Linear(width, 3 * width));
    nn::Linear out = register_module("out", nn::Linear(width, width));
    nn::LayerNorm norm2 = register_module("norm2", nn::LayerNorm(width));
    nn::Linear up = register_module("up", nn::Linear(width, 4 * width));
    nn::Linear down = register_module("down", nn::Linear(4 * width, width));
  };

  nn::Embedding tokens_;
  Tensor positions_;
  std::vector<Block> blocks_;
  nn::LayerNorm norm_;
  nn::Linear head_;
};

class ResNet : public Model {
 public:
  explicit ResNet(const std::vector<int64_t>& widths)
      : head_(register_module("head", nn::Linear(widths.back(), kClasses))) {
    for (int64_t channels = 3; const int64_t width : widths) {
      const auto add = [&](int64_t inputs, int64_t stride) {
        layers_.push_back(
            register_module(std::to_string(layers_.size()), Layer(inputs, width, stride)));
      };
      add(channels, channels == 3 ? 1 : 2);
      add(width, 1);
      add(width, 1);
      channels = width;
    }
  }

  Tensor forward(const Tensor& x) const override {
    Tensor y = x;
    for (size_t i = 0; i < layers_.size(); i += 3) {
      y = layers_[i](y).relu();
      y = (y + layers_[i + 2](layers_[i + 1](y).relu())).relu();
    }
    return head_(y.mean({2, 3}));
  }

 private:
  struct Layer : nn::Module {
    Layer(int64_t inputs, int64_t outputs, int64_t stride)
        : filter(register_module("filter",
                                 nn::Conv(inputs, outputs, {3, 3}, {.stride = stride, .padding = 1},
                                          /*with_bias=*/false))),
          norm(register_module("norm", nn::BatchNorm(outputs))) {}

    Tensor operator()(const Tensor& x) const { return norm(filter(x)); }

    nn::Conv filter;
    nn::BatchNorm norm;
  };

  std::vector<Layer> layers_;
  nn::Linear head_;
};

template <int64_t samples, int64_t... features>
Batch classified() {
  return {.input = randn({samples, features...}), .target = randint(kClasses, samples)};
}

template <int64_t samples>
Batch next_tokens() {
  return {.input = randint(kVocabulary, {samples, kTokens}),
          .target = randint(kVocabulary, {samples, kTokens})};
}

template <typename Kind, int64_t... sizes>
std::unique_ptr<Model> of_sizes() {
  return std::make_unique<Kind>(sizes...);
}

template <typename Kind, int64_t... widths>
std::unique_ptr<Model> of_widths() {
  return std::make_unique<Kind>(std::vector{widths...});
}

}  // namespace

const std::map<std::string, Workload>& workloads() {
  static const std::map<std::string, Workload> all = {
      {"mlp", {of_widths<Mlp, 784, 512, 512, kClasses>, classified<128, 784>, 4}},
      {"deep", {of_sizes<ResidualMlp, 64, 32>, classified<16, 64>, 1}},
      {"lstm", {of_sizes<UnrolledLstm, 128>, classified<32, 32, 128>, 1}},
      {"accum",
       {of_widths<Mlp, 2048, 2048, 2048, 2048, 2048, 2048, 2048, kClasses>, classified<8, 2048>,
        8}},
      {"gpt", {of_sizes<Gpt, 256, 4, 4>, next_tokens<4>, 4}},
      {"resnet", {of_widths<ResNet, 16, 32, 64>, classified<64, 3, 32, 32>, 1, /*uses_sgd=*/true}},
  };
  return all;
}

const std::map<std::string, Workload>& small_workloads() {
  static const std::map<std::string, Workload> all = {
      {"mlp", {of_widths<Mlp, 784, 64, 64, kClasses>, classified<32, 784>, 2}},
      {"deep", {of_sizes<ResidualMlp, 64, 4>, classified<16, 64>, 1}},
      {"lstm", {of_sizes<UnrolledLstm, 64>, classified<16, 4, 64>, 1}},
      {"accum", {of_widths<Mlp, 256, 256, 256, kClasses>, classified<8, 256>, 2}},
      {"gpt", {of_sizes<Gpt, 32, 2, 1>, next_tokens<1>, 1}},
      {"resnet", {of_widths<ResNet, 8, 16>, classified<4, 3, 16, 16>, 1, /*uses_sgd=*/true}},
  };
  return all;
}

}  // namespace tarry::benchmarks
