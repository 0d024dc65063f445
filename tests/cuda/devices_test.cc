// The CPU and the GPUs in one process. These need nothing of the simulator.

#include <gmock/gmock.h>

#include "tests/closeness.h"
#include "tests/cuda/small_net.h"
#include "tests/inspection.h"

namespace tarry::test {
namespace {

using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::Ge;
using testing::HasSubstr;
using testing::Le;
using testing::ThrowsMessage;

using Devices = FreshSession;

TEST_F(Devices, AGuardSaysWhereNewTensorsGo) {
  ASSERT_EQ(current_device(), Device("cuda:0"));
  const Tensor outside = ones({2});
  {
    const DeviceGuard guard("cpu");
    EXPECT_EQ(rand({2}).device(), Device::cpu());
    EXPECT_EQ(tensor({1.0}).device(), Device::cpu());
    EXPECT_EQ((outside + 1).device(), Device::cuda());
    EXPECT_EQ(zeros_like(outside).device(), Device::cuda());
  }
  EXPECT_EQ(arange(2).device(), Device::cuda());
}

TEST_F(Devices, AGpuIsModelledFromWhatItsDriverTells) {
  const Tensor x = rand({1 << 16});
  start_counting();
  const Tensor y = x.exp();
  mark_step();
  EXPECT_EQ(metrics::estimate().launches, 1);
  EXPECT_EQ(metrics::estimate().kernel_bytes, 8 << 16);
  // Every GPU from an sm_80 on lies between these.
  EXPECT_THAT(session().device().card()->bytes_per_second, AllOf(Ge(5e10), Le(5e13)));
}

TEST_F(Devices, EveryDtypeAndLayoutMakesTheRoundTrip) {
  const Tensor numbers = arange(24).view({4, 6});
  for (const Tensor& x : {numbers, numbers.t(), numbers.slice(0, 1, 3), numbers.to(kFloat32)[2][3],
                          numbers > 10, numbers[1].expand({2, 6}), numbers.slice(1, 2, 2)}) {
    const Tensor there = x.to(Device::cpu());
    EXPECT_EQ(there.device(), Device::cpu());
    EXPECT_EQ(there.sizes(), x.sizes());
    EXPECT_EQ(there.dtype(), x.dtype());
    EXPECT_EQ(floats(there), floats(x));
    EXPECT_EQ(floats(there.to("cuda")), floats(x));
  }
}

TEST_F(Devices, AFunctionMustGiveAGradientOnItsInputsDevice) {
  using autograd::Context;
  using autograd::Tensors;
  const autograd::Function stray{
      .name = "stray",
      .forward = [](Context&, const Tensors& inputs) { return Tensors{inputs[0] * 2}; },
      .backward = [](const Context&, const Tensors& given) { return Tensors{given[0].to("cpu")}; }};
  const Tensor x = ones({2}).requires_grad_();
  EXPECT_THAT([&] { stray({x})[0].sum().backward(); },
              ThrowsMessage<Error>(HasSubstr("stray: the gradient of input 0 is on cpu")));
  EXPECT_FALSE(x.grad().defined());
}

TEST_F(Devices, ATensorLargerThanThePinnedRingArrivesWhole) {
  std::vector<int64_t> values(5'000'011);
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<int64_t>(i * 7);
  EXPECT_TRUE(tensor(values).to_vector<int64_t>() == values);
}

TEST_F(Devices, PositionsPastTwoToTheThirtyFirstAreReached) {
  constexpr int64_t kFar = int64_t{1} << 31;
  const Tensor flags = [] {
    const DeviceGuard guard("cpu");
    const Tensor on_host = zeros({kFar + 64}, kBool);
    on_host.slice(0, kFar + 8).fill_(true);
    return on_host.to("cuda");
  }();
  flags[kFar + 1].fill_(true);
  EXPECT_EQ(flags.slice(0, kFar - 64).sum().item<int64_t>(), 57);
  EXPECT_THAT(floats(flags.gather(0, tensor({kFar, kFar + 1, int64_t{1}}))), ElementsAre(0, 1, 0));
}

TEST_F(Devices, AMatmulMayHaveMoreBatchesThanAGridHasLayers) {
  constexpr int64_t kBatches = 70'000;
  const Tensor numbers = arange(kBatches).to(kFloat32).view({kBatches, 1, 1});
  const Tensor matmul = numbers.expand({-1, 2, 3}).clone().matmul(ones({kBatches, 3, 2}));
  EXPECT_EQ((matmul == numbers * 3).sum().item<int64_t>(), 4 * kBatches);
}

TEST_F(Devices, AnOpOnTwoDevicesIsRefusedAndLosesNothing) {
  const Tensor here = tensor({1.0, 2.0});
  const Tensor there = here.to("cpu");
  const auto refuses = [](const std::string& op) {
    return ThrowsMessage<Error>(
        HasSubstr(op + ": the tensors are on different devices: cuda:0 and cpu"));
  };
  EXPECT_THAT([&] { here + there; }, refuses("add"));
  EXPECT_THAT([&] { here.matmul(there); }, refuses("matmul"));
  EXPECT_THAT([&] { here.copy_(there); }, refuses("copy_"));
  EXPECT_THAT([&] { here.gather(0, there.to(kInt64) - 1); }, refuses("gather"));
  EXPECT_THAT([&] { cat({here, there}); }, refuses("cat"));
  EXPECT_THAT(floats(here * 2), ElementsAre(2, 4));
  EXPECT_THAT(floats(there * 2), ElementsAre(2, 4));
}

TEST_F(Devices, AGradientComesBackAcrossAMove) {
  const Tensor x = tensor({1.0, 2.0, 3.0}).to("cpu").requires_grad_();
  (x * 2).slice(0, 1).to("cuda").pow(2).sum().backward();
  EXPECT_EQ(x.grad().device(), Device::cpu());
  EXPECT_THAT(floats(x.grad()), ElementsAre(0, 16, 24));
}

TEST_F(Devices, ComposedOpsMakeWhatTheyNeedBesideTheirOperands) {
  const Tensor table = randn({5, 3}).requires_grad_();
  const Tensor labels = tensor({2, 0});
  const DeviceGuard elsewhere("cpu");
  const Tensor rows = embedding(table, labels);
  (cross_entropy(rows, labels) + nll_loss(rows, labels) + table[1].pow(0).sum() +
   rows.argmax(1).pow(2).sum() + table.slice(1, 0, 0).sum())
      .backward();
  EXPECT_EQ(nn::utils::clip_grad_norm_({table}, 1).device(), Device::cuda());
  optim::AdamW({table}).step();
  EXPECT_THAT(floats(table.grad()[4]), Each(0));
}

TEST_F(Devices, AModuleMovesWithItsGradients) {
  const DeviceGuard guard("cpu");
  nn::Linear layer(3, 2);
  const Tensor x = ones({4, 3});
  layer(x).sum().backward();
  const std::vector<float> weights = floats(layer.weight);

  layer.to("cuda");
  EXPECT_EQ(layer.weight.device(), Device::cuda());
  EXPECT_EQ(floats(layer.weight), weights);
  layer(x.to("cuda")).sum().backward();
  EXPECT_THAT(floats(layer.weight.grad()), Each(8));
}

TEST_F(Devices, OneCutRunsEveryDevice) {
  const Tensor here = ones({3});
  const Tensor there = here.to("cpu");
  start_counting();
  here.add_(1);
  there.add_(2);
  mark_step();
  EXPECT_EQ(metrics::graph_count(), 2);
  EXPECT_EQ(metrics::alias_count(), 2);
  EXPECT_THAT(floats(here), Each(2));
  EXPECT_THAT(floats(there), Each(3));
}

TEST_F(Devices, ASecondGpuHasItsOwnMemory) {
  if (cuda::device_count() < 2) GTEST_SKIP() << "there is one GPU";
  const Tensor x = full({256}, 3.0);
  synchronize();
  const int64_t on_first = memory_allocated();
  const int64_t on_second = memory_allocated("cuda:1");
  const Tensor moved = x.to("cuda:1");
  EXPECT_EQ(memory_allocated(), on_first);
  EXPECT_EQ(memory_allocated("cuda:1"), on_second + 1024);
  EXPECT_EQ(moved.matmul(moved + 1).to("cuda:0").item<float>(), 256 * 12);
  EXPECT_THROW(x + moved, Error);
}

TEST_F(Devices, AGpuThatIsNotThereIsNamed) {
  const int count = cuda::device_count();
  EXPECT_THAT([&] { ones({1}).to(Device::cuda(count)); },
              ThrowsMessage<Error>(HasSubstr("cuda:" + std::to_string(count) +
                                             " is not available: the driver shows " +
                                             std::to_string(count))));
}

TEST_F(Devices, Tf32IsUsedOnlyWhileItIsAllowed) {
  // One part in 4096 is lost in TensorFloat-32. The sizes are those that tensor cores like.
  constexpr int64_t kSide = 256;
  constexpr double kExact = kSide * (1 + 1.0 / 4096);
  const Tensor a = full({kSide, kSide}, 1 + 1.0 / 4096);
  const Tensor b = ones({kSide, kSide});
  start_counting();
  const Tensor before = a.matmul(b);
  cuda::set_allow_tf32(true);
  const Tensor during = a.matmul(b);
  cuda::set_allow_tf32(false);
  EXPECT_THAT(floats(before), Each(kExact));
  // cuBLASLt may keep that part even so.
  EXPECT_THAT(floats(during), Each(AllOf(Ge(kSide), Le(kExact))));
  EXPECT_THAT(floats(a.matmul(b)), Each(kExact));
}

std::vector<double> trained_on(Device device) {
  const DeviceGuard guard(device);
  SmallNet net;
  for (int step = 0; step < 40; ++step) {
    // A larger batch in the middle makes the arena grow, and so moves it.
    net.step(step, step == 20 ? 4096 : 8);
  }
  return net.weights();
}

TEST_F(Devices, TrainingOnFreshBatchesMatchesTheCpu) {
  EXPECT_TRUE(all_close(trained_on("cuda"), trained_on("cpu")));
}

}  // namespace
}  // namespace tarry::test
