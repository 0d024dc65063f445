#include <cstdint>
#include <type_traits>
#include <vector>

#include "tests/api/assertions.h"

namespace tarry::test {
namespace {

// A flag is not taken for an axis.
static_assert(std::is_convertible_v<int, Dims> && !std::is_convertible_v<bool, Dims>);

/// After each test the operands must be unchanged, and still work.
class BadInput : public testing::Test {
 protected:
  void TearDown() override {
    const HostArray expected = host::counting({2, 3});
    EXPECT_TRUE(holds(x + x, expected + expected));
    EXPECT_TRUE(holds_list(integers, {0, 1}, kInt64));
    EXPECT_TRUE(holds_list(flags, {1, 0, 1}, kBool));
  }

  /// Still pending, so a refusal that spoils the recording loses it.
  const Tensor x = host::counting({2, 3}).upload() * 1;
  const Tensor integers = tensor({0, 1});
  const Tensor flags = tensor({true, false, true});
  const Tensor undefined;
};

TEST_F(BadInput, Creation) {
  constexpr int64_t kHuge = int64_t{1} << 40;
  EXPECT_REFUSED(tensor({1, 2, 3}, {2, 2}), "tensor", "[2, 2]", "got 3");
  EXPECT_REFUSED(tensor({1}, {-1}), "tensor", "[-1]");
  EXPECT_REFUSED(zeros({2, -3}), "zeros", "[2, -3]");
  EXPECT_REFUSED(ones({kHuge, kHuge}), "ones", "1099511627776");
  EXPECT_REFUSED(full({-1}, 2), "full", "[-1]");
  EXPECT_REFUSED(arange(-4), "arange", "-4");
  EXPECT_REFUSED(rand({-1}), "rand", "[-1]");
  EXPECT_REFUSED(randn({-1}), "randn", "[-1]");
  EXPECT_REFUSED(randint(5, 5, {2}), "randint", "[5, 5)");
  EXPECT_REFUSED(nn::Linear(-3, 2), "Linear", "-3");
  EXPECT_REFUSED(nn::LayerNorm(-3), "LayerNorm", "-3");
}

TEST_F(BadInput, Reading) {
  EXPECT_REFUSED(x.item<float>(), "item", "[2, 3]");
  EXPECT_REFUSED(zeros({0}).item<float>(), "item", "[0]");
}

TEST_F(BadInput, ShapesThatDoNotBroadcast) {
  EXPECT_REFUSED(x + integers, "add", "[2, 3] and [2]");
  EXPECT_REFUSED(x - x.t(), "sub", "[2, 3] and [3, 2]");
  EXPECT_REFUSED(x * zeros({0}), "mul", "[2, 3] and [0]");
  EXPECT_REFUSED(x / integers, "div", "[2, 3] and [2]");
  EXPECT_REFUSED(x < integers, "lt", "[2, 3] and [2]");
  EXPECT_REFUSED(x >= integers, "ge", "[2, 3]", "[2]");
  EXPECT_REFUSED(maximum(x, integers), "maximum", "[2, 3] and [2]");
  EXPECT_REFUSED(where(flags, integers, x), "where", "[3] and [2]");
}

TEST_F(BadInput, Dtypes) {
  EXPECT_REFUSED(flags - flags, "sub", "bool");
  EXPECT_REFUSED(-flags, "neg", "bool");
  EXPECT_REFUSED(flags.relu(), "relu", "bool");
  EXPECT_REFUSED(where(x, x, x), "where", "float32");
  EXPECT_REFUSED(integers.pow(-2), "pow", "-2");
  EXPECT_REFUSED(integers.mean(), "mean", "int64");
  EXPECT_REFUSED(gelu(integers), "gelu", "int64");
  EXPECT_REFUSED(softmax(integers, 0), "softmax", "int64");
  EXPECT_REFUSED(layer_norm(integers, 2), "layer_norm", "int64");
}

TEST_F(BadInput, BoolsThatWouldBeTakenForNumbers) {
  EXPECT_REFUSED(1 - flags, "sub", "bool");
  EXPECT_REFUSED(x - flags, "sub", "bool");
  EXPECT_REFUSED(x.sub_(true), "sub_", "bool");
  EXPECT_REFUSED(flags.argmax(0), "argmax", "bool");
  EXPECT_REFUSED(flags.argmin(0), "argmin", "bool");
  EXPECT_REFUSED(flags.topk(1), "topk", "bool");
}

TEST_F(BadInput, DtypesThatDoNotMix) {
  const Tensor wide = ones({3}, kFloat64);
  const Tensor narrow = ones({3}, kBFloat16);
  EXPECT_REFUSED(layer_norm(x, 3, wide), "layer_norm", "float32", "float64");
  EXPECT_REFUSED(layer_norm(x, 3, narrow), "layer_norm", "float32", "bfloat16");
  EXPECT_REFUSED(layer_norm(x.to(kBFloat16), 3, narrow, x[0]), "layer_norm", "differ");
  EXPECT_REFUSED(group_norm(x, 1, {}, wide), "group_norm", "float64");
  EXPECT_REFUSED(batch_norm(x, wide, wide, {}, {}, false, 0.1, 1e-5), "batch_norm", "float64");
  EXPECT_EQ(layer_norm(x.to(kBFloat16), 3, x[0], x[1]).dtype(), kBFloat16);
  EXPECT_REFUSED(linear(x, ones({3, 3}), wide), "linear", "bias float64");
  EXPECT_REFUSED(conv(x.unsqueeze(0), ones({3, 2, 1}), wide), "conv", "bias float64");
  EXPECT_REFUSED(lerp(x, wide, 0.5), "lerp", "float32 and float64");
  EXPECT_REFUSED(lerp(integers, integers, 0.5), "lerp", "int64");
  EXPECT_REFUSED(cross_entropy(x, integers, {.weight = wide}), "cross_entropy", "weight float64");
  EXPECT_REFUSED(binary_cross_entropy(x[0], wide), "binary_cross_entropy", "float32 and float64");
}

TEST_F(BadInput, NumbersThatADtypeCannotHold) {
  const Tensor halves = zeros({3}, kFloat16);
  EXPECT_REFUSED(full({2}, 128, kInt8), "full", "int8", "128");
  EXPECT_REFUSED(full({2}, -256, kUInt8), "full", "uint8", "-256");
  EXPECT_REFUSED(full({2}, -1.0, kUInt8), "full", "uint8", "-1");
  EXPECT_REFUSED(full({2}, 0x1p63, kInt64), "full", "int64");
  EXPECT_REFUSED(full({2}, 1e39), "full", "float32", "1e+39");
  EXPECT_REFUSED(integers.fill_(kNaN), "fill_", "int64", "nan");
  EXPECT_REFUSED(halves.masked_fill(flags, -1e9), "masked_fill", "float16");
  EXPECT_REFUSED(pad(halves, {1, 1}, 65505), "pad", "float16", "65505");
  EXPECT_REFUSED(x.clamp_max(1e39), "clamp", "float32");
  EXPECT_REFUSED(x.add_(x, 1e39), "add_", "float32");
  EXPECT_TRUE(holds_list(full({1}, -255, kUInt8), {1}, kUInt8));
  EXPECT_TRUE(holds_list(full({1}, 127.5, kInt8), {127}, kInt8));
  EXPECT_TRUE(holds_list(full({1}, 65504, kFloat16), {65504}, kFloat16));
  EXPECT_TRUE(holds_list(halves.masked_fill(flags, -kInf), {-kInf, 0, -kInf}, kFloat16));
}

TEST_F(BadInput, AxesOutOfRange) {
  EXPECT_REFUSED(x.size(2), "size", "axis 2");
  EXPECT_REFUSED(x.sum(2), "sum", "axis 2", "2 dimensions");
  EXPECT_REFUSED(x.mean({0, -3}), "mean", "axis -3");
  EXPECT_REFUSED(x.amax(2), "amax", "axis 2");
  EXPECT_REFUSED(x.argmax(2), "argmax", "axis 2");
  EXPECT_REFUSED(x.transpose(0, 2), "transpose", "axis 2");
  EXPECT_REFUSED(x.permute({0, 2}), "permute", "axis 2");
  EXPECT_REFUSED(x.unsqueeze(3), "unsqueeze", "axis 3");
  EXPECT_REFUSED(x.squeeze(2), "squeeze", "axis 2");
  EXPECT_REFUSED(x.flatten(0, 2), "flatten", "axis 2");
  EXPECT_REFUSED(x.slice(2, 0), "slice", "axis 2");
  EXPECT_REFUSED(x[0][0][0], "select", "axis 0");
  EXPECT_REFUSED(x.chunk(2, 2), "chunk", "axis 2");
  EXPECT_REFUSED(x.unbind(2), "unbind", "axis 2");
  EXPECT_REFUSED(x.flip(2), "flip", "axis 2");
  EXPECT_REFUSED(cat({x, x}, 2), "cat", "axis 2");
  EXPECT_REFUSED(x.index_select(2, integers), "index_select", "axis 2");
  EXPECT_REFUSED(log_softmax(x, 2), "log_softmax", "axis 2");
}

TEST_F(BadInput, Reductions) {
  EXPECT_REFUSED(x.sum({1, -1}), "sum", "twice", "[1, -1]");
  EXPECT_REFUSED(zeros({2, 0}).amin(), "amin", "[2, 0]");
  EXPECT_REFUSED(zeros({2, 0}).argmax(1), "argmax", "[2, 0]");
}

TEST_F(BadInput, Views) {
  EXPECT_REFUSED(x.view({4, -1}), "view", "[4, -1]", "[2, 3]");
  EXPECT_REFUSED(x.view({-1, -1}), "view", "[-1, -1]");
  EXPECT_REFUSED(x.t().view({6}), "view", "[3, 2]", "reshape");
  EXPECT_REFUSED(x.reshape({-2, -3}), "reshape", "[-2, -3]");
  EXPECT_REFUSED(zeros({0}).reshape({0, -1}), "reshape", "[0, -1]");
  EXPECT_REFUSED(x.flatten(1, 0), "flatten", "axis 1", "axis 0");
  EXPECT_REFUSED(x.unsqueeze(0).t(), "t", "[1, 2, 3]");
  EXPECT_REFUSED(x.permute({0}), "permute", "[0]", "[2, 3]");
  EXPECT_REFUSED(x.permute({1, 1}), "permute", "[1, 1]");
  EXPECT_REFUSED(x.expand({4, 3}), "expand", "[2, 3]", "[4, 3]");
  EXPECT_REFUSED(x.expand({-1, 2, 3}), "expand", "[-1, 2, 3]");
  EXPECT_REFUSED(x.slice(0, 0, 2, -1), "slice", "-1");
  EXPECT_REFUSED(x[2], "select", "index 2", "[2, 3]");
  EXPECT_REFUSED(x.select(1, -4), "select", "index -4", "[2, 3]");
  EXPECT_REFUSED(x.chunk(0), "chunk", "got 0");
  EXPECT_REFUSED(cat({}), "cat", "no tensors");
  EXPECT_REFUSED(cat({x, x.t()}), "cat", "[2, 3] and [3, 2]");
  EXPECT_REFUSED(cat({x, flags}), "cat", "[2, 3] and [3]");
}

TEST_F(BadInput, Writes) {
  EXPECT_REFUSED(x.copy_(integers), "copy_", "[2, 3]", "[2]");
  EXPECT_REFUSED(x[0].add_(x), "add_", "[2, 3]", "[3]");
  EXPECT_REFUSED(x[0].expand({2, 3}).mul_(2), "mul_", "expanded", "[2, 3]");
  EXPECT_REFUSED(integers.add_(0.5), "add_", "float32", "int64");
  EXPECT_REFUSED(integers.add_(integers, 0.5), "add_", "float32", "int64");
  EXPECT_REFUSED(integers.div_(2), "div_", "float32", "int64");
  EXPECT_REFUSED(flags.add_(1), "add_", "int64", "bool");
}

TEST_F(BadInput, Products) {
  EXPECT_REFUSED(matmul(x, x), "matmul", "[2, 3] by [2, 3]");
  EXPECT_REFUSED(matmul(x, ones({2})), "matmul", "[2, 3] by [2]");
  EXPECT_REFUSED(matmul(x, ones({})), "matmul", "[2, 3] by []");
  EXPECT_REFUSED(matmul(ones({4, 2, 3}), ones({5, 3, 2})), "matmul", "[4, 2, 3] by [5, 3, 2]");
  EXPECT_REFUSED(matmul(integers, x), "matmul", "int64 and float32");
  EXPECT_REFUSED(linear(x, x.t()), "linear", "[2, 3]", "[3, 2]");
  EXPECT_REFUSED(linear(x, x, x[0]), "linear", "bias", "[3]");
}

TEST_F(BadInput, Indices) {
  EXPECT_REFUSED(x.gather(0, x), "gather", "int64", "float32");
  EXPECT_REFUSED(x.gather(0, integers), "gather", "[2]", "[2, 3]");
  EXPECT_REFUSED(x.gather(1, zeros({3, 1}, kInt64)), "gather", "[3, 1]", "[2, 3]");
  EXPECT_REFUSED(x.index_select(0, integers.view({1, 2})), "index_select", "[1, 2]");
  EXPECT_REFUSED(zeros({0}).index_select(0, integers), "index_select", "size 0");
  EXPECT_REFUSED(x[0].scatter_add(0, integers, ones({1})), "scatter_add", "[2]", "[1]");
  EXPECT_REFUSED(x[0].scatter_add(0, integers, integers), "scatter_add", "float32 and int64");
  EXPECT_REFUSED(x.index_add_(1, integers, x), "index_add_", "[2, 2]", "[2, 3]");
  EXPECT_REFUSED(embedding(x[0], integers), "embedding", "[3]");
  EXPECT_REFUSED(embedding(x, flags), "embedding", "bool");
}

TEST_F(BadInput, LossesAndNormalization) {
  EXPECT_REFUSED(cross_entropy(x.t(), integers), "cross_entropy", "[3, 2] and [2]");
  EXPECT_REFUSED(cross_entropy(x, ones({2})), "cross_entropy", "float32");
  EXPECT_REFUSED(nll_loss(x[0], integers), "nll_loss", "[3] and [2]");
  EXPECT_REFUSED(mse_loss(x, x[0]), "mse_loss", "[2, 3] and [3]");
  EXPECT_REFUSED(layer_norm(x, 2), "layer_norm", "[2, 3]", "[2]");
  EXPECT_REFUSED(layer_norm(x, 3, ones({2})), "layer_norm", "[3]", "[2]");
}

TEST_F(BadInput, Gradients) {
  const Tensor y = x.clone().requires_grad_() * 2;
  EXPECT_REFUSED(integers.requires_grad_(), "requires_grad_", "int64");
  EXPECT_REFUSED(y.requires_grad_(false), "requires_grad_", "leaf");
  EXPECT_REFUSED(x.sum().backward(), "backward", "does not require");
  EXPECT_REFUSED(y.backward(), "backward", "[2, 3]");
  EXPECT_REFUSED(y.backward(x.t()), "backward", "[3, 2]", "[2, 3]");
}

TEST_F(BadInput, AnUndefinedFirstOperand) {
  EXPECT_REFUSED(undefined.sizes(), "sizes", "undefined");
  EXPECT_REFUSED(undefined.item<float>(), "item", "undefined");
  EXPECT_REFUSED(undefined.to_vector<float>(), "read", "undefined");
  EXPECT_REFUSED(undefined + 1, "add", "undefined");
  EXPECT_REFUSED(-undefined, "neg", "undefined");
  EXPECT_REFUSED(undefined.exp(), "exp", "undefined");
  EXPECT_REFUSED(undefined.sigmoid(), "sigmoid", "undefined");
  EXPECT_REFUSED(undefined.relu(), "relu", "undefined");
  EXPECT_REFUSED(undefined.pow(2), "pow", "undefined");
  EXPECT_REFUSED(undefined.sum(), "sum", "undefined");
  EXPECT_REFUSED(undefined.argmax(0), "argmax", "undefined");
  EXPECT_REFUSED(undefined.view({1}), "view", "undefined");
  EXPECT_REFUSED(undefined.clone(), "clone", "undefined");
  EXPECT_REFUSED(undefined.contiguous(), "contiguous", "undefined");
  EXPECT_REFUSED(undefined.to(kBool), "to", "undefined");
  EXPECT_REFUSED(undefined.zero_(), "zero_", "undefined");
  EXPECT_REFUSED(undefined.backward(), "backward", "undefined");
  EXPECT_REFUSED(undefined.detach(), "detach", "undefined");
  EXPECT_REFUSED(softmax(undefined, 0), "softmax", "undefined");
  EXPECT_REFUSED(layer_norm(undefined, 3), "layer_norm", "undefined");
}

TEST_F(BadInput, AnUndefinedLaterOperand) {
  EXPECT_REFUSED(x * undefined, "mul", "undefined");
  EXPECT_REFUSED(x.mul_(undefined), "mul_", "undefined");
  EXPECT_REFUSED(x.copy_(undefined), "copy_", "undefined");
  EXPECT_REFUSED(where(flags, x, undefined), "where", "undefined");
  EXPECT_REFUSED(cat({x, undefined}), "cat", "undefined");
  EXPECT_REFUSED(matmul(x, undefined), "matmul", "undefined");
  EXPECT_REFUSED(linear(x, undefined), "linear", "undefined");
  EXPECT_REFUSED(x.gather(0, undefined), "gather", "undefined");
  EXPECT_REFUSED(x.scatter_add(0, undefined, x), "scatter_add", "undefined");
  EXPECT_REFUSED(x[0].scatter_add(0, integers, undefined), "scatter_add", "undefined");
  EXPECT_REFUSED(x.index_add_(0, integers, undefined), "index_add_", "undefined");
  EXPECT_REFUSED(embedding(x, undefined), "embedding", "undefined");
  EXPECT_REFUSED(cross_entropy(x, undefined), "cross_entropy", "undefined");
  EXPECT_REFUSED(mse_loss(x, undefined), "mse_loss", "undefined");
}

}  // namespace
}  // namespace tarry::test
