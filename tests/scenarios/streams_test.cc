#include <future>
#include <thread>

#include <gmock/gmock.h>

#include "runtime/cpu/cpu_stream.h"
#include "tests/inspection.h"

namespace tarry::test {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

/// Keeps a stream from starting its later work, for long enough that work which failed to wait for
/// it would be over. The simulated GPU needs no help: it runs nothing until someone waits.
void hold_back(const Stream& stream) {
  if (stream.device().is_cuda()) return;
  const StreamGuard on(stream);
  runtime::Stream& queue = session().device().stream(lazy::stream_number(stream.device()));
  static_cast<runtime::cpu::CpuStream&>(queue).executor().submit(
      [] { std::this_thread::sleep_for(std::chrono::milliseconds(200)); });
}

template <typename Compute>
Tensor on(const Stream& stream, Compute compute) {
  const StreamGuard guard(stream);
  return compute();
}

class Streams : public FreshSession {
 protected:
  const Stream first;
  const Stream second;
};

TEST_F(Streams, A4_TheCallerCanUseEveryGradientAtOnce) {
  // The first round compiles, which would hide a missing wait. The second has other values.
  for (const int round : {0, 1}) {
    for (const int passes : {1, 5}) {
      const Tensor x = tensor({1.0, 2.0}).requires_grad_();
      const Tensor scale = tensor({round == 0 ? 7.0 : 1.0});
      for (int i = 0; i < passes; ++i) {
        const Tensor twice = on(first, [&] { return x * scale * 2; });
        const Tensor thrice = on(second, [&] { return x * scale * 3; });
        const Tensor total = (twice + thrice).sum();
        if (round == 1 && i + 1 == passes) {
          hold_back(first);
          hold_back(second);
        }
        total.backward();
      }
      EXPECT_THAT(floats(x.grad() / scale), Each(5 * passes));
    }
  }
}

TEST_F(Streams, AGradientIsRecordedOnTheStreamOfItsOp) {
  const Tensor x = ones(3).requires_grad_();
  std::map<std::string, bool> is_on_first;
  const OpObserver observer(ObserverLevel::BelowAutograd, [&](const ObservedOp& op) {
    if (op.in_backward) is_on_first[std::string(op.name)] = current_stream() == first;
  });
  on(first, [&] { return x.sin(); }).exp().sum().backward();
  EXPECT_TRUE(is_on_first.at("sin"));
  EXPECT_FALSE(is_on_first.at("exp"));
  EXPECT_EQ(current_stream(), default_stream());
}

TEST_F(Streams, MarkStepCutsTheCurrentStreamAlone) {
  const Tensor x = tensor({1.0, 2.0});
  const Tensor there = on(first, [&] { return x + 1; });
  const Tensor here = x * 3;
  mark_step();
  EXPECT_EQ(metrics::graph_count(), 1);
  EXPECT_THAT(pending_graph(there), HasSubstr("add"));
  first.synchronize();
  EXPECT_EQ(metrics::graph_count(), 2);
  EXPECT_THAT(floats(there), ElementsAre(2, 3));
}

TEST_F(Streams, ABufferThatAnotherRecordingReadsIsNotDonated) {
  const Tensor x = tensor({1.0, 2.0});
  const std::byte* before = address_of(x);
  const Tensor old = on(first, [&] { return x * 10; });
  x.add_(1);
  mark_step();
  EXPECT_NE(address_of(x), before);
  const Tensor newer = on(first, [&] { return x * 10; });
  EXPECT_THAT(floats(old), ElementsAre(10, 20));
  EXPECT_THAT(floats(newer), ElementsAre(20, 30));
}

TEST_F(Streams, ABufferIsOverwrittenOrRecycledOnlyAfterItsQueuedReaders) {
  for (const float value : {1.0F, 2.0F}) {
    const Tensor updated = tensor(std::vector(333, value));
    Tensor dropped = tensor(std::vector(333, value));
    const std::byte* address = address_of(updated);
    hold_back(first);
    const Tensor sum = on(first, [&] {
      Tensor result = updated + dropped;
      mark_step();
      return result;
    });
    dropped = Tensor();
    std::vector<Tensor> successors(8);
    for (Tensor& successor : successors)
      successor = value == 1 ? Tensor() : tensor(std::vector(333, 9.0F));
    updated.add_(100);
    mark_step();
    EXPECT_EQ(address_of(updated), address);
    EXPECT_THAT(floats(updated), Each(value + 100));
    EXPECT_THAT(floats(sum), Each(2 * value));
  }
}

TEST_F(Streams, ADonorWaitsForItsReaderOnAnotherStream) {
  for (const float value : {1.0F, 2.0F}) {
    const Tensor x = tensor(std::vector(77, value));
    hold_back(first);
    const Tensor twice = on(first, [&] {
      Tensor result = x * 2;
      mark_step();
      return result;
    });
    EXPECT_THAT(floats(x.add_(100)), Each(value + 100));
    EXPECT_THAT(floats(twice), Each(2 * value));
  }
}

TEST_F(Streams, AWeightThatTwoStreamsReadInTurnIsStillDonated) {
  const Tensor w = tensor({1.0, 2.0});
  const std::byte* address = address_of(w);
  const Tensor a = w * 2;
  const Tensor b = on(first, [&] { return w * 3; });
  w.add_(a + b);
  mark_step();
  EXPECT_EQ(address_of(w), address);
  EXPECT_THAT(floats(w), ElementsAre(6, 12));
}

TEST_F(Streams, ABadIndexIsReportedOnlyToWhoeverReadsWhatCameOfIt) {
  const Tensor picked =
      on(first, [&] { return tensor({1.0, 2.0}).index_select(0, tensor({3}) + 4); });
  {
    const StreamGuard there(first);
    mark_step();
  }
  EXPECT_THAT(floats(ones(1) * 2), ElementsAre(2));
  EXPECT_THAT([&] { floats(picked + 1); }, ThrowsMessage<Error>(HasSubstr("index 7")));
  synchronize();
}

TEST_F(Streams, ThreadsTrainAtOnceOnStreamsOfTheirOwn) {
  const Tensor data = randn({16, 8});
  const auto train = [&data](const Stream& stream, double rate) {
    const StreamGuard guard(stream);
    const Tensor w = ones({8, 1}).requires_grad_();
    optim::SGD optimizer({w}, {.lr = rate});
    for (int step = 0; step < 40; ++step) {
      data.matmul(w).square().mean().backward();
      optimizer.step();
      optimizer.zero_grad();
      mark_step();
    }
    return floats(w);
  };
  std::vector<std::future<std::vector<float>>> runs;
  for (int i = 1; i <= 4; ++i)
    runs.push_back(std::async(std::launch::async, train, Stream(), 0.01 * i));
  std::vector<std::vector<float>> together;
  together.reserve(runs.size());
  for (auto& run : runs) together.push_back(run.get());
  for (int i = 1; i <= 4; ++i) EXPECT_EQ(together[i - 1], train(default_stream(), 0.01 * i));
}

TEST(IdleStream, KeepsNoBufferThatAnotherStreamHasTaken) {
  const int64_t before = memory_allocated();
  {
    const Tensor x = tensor({1.0, 2.0});
    {
      const StreamGuard guard((Stream()));
      x.copy_(x);
    }
    x.add_(1);
    synchronize();
  }
  EXPECT_EQ(memory_allocated(), before);
}

}  // namespace
}  // namespace tarry::test
