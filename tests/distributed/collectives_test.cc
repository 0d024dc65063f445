// Every rank runs every test, in the same order.

#include <numeric>

#include <gmock/gmock.h>

#include "tests/inspection.h"

namespace tarry::test {
namespace {

using distributed::ProcessGroup;
using distributed::ReduceOp;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

class Collectives : public FreshSession {
 protected:
  /// What rank `r` holds: r + 1, r + 2, and so on.
  static Tensor held_by(int r, int64_t count = 5) { return arange(count).to(kFloat32) + (r + 1); }
  Tensor stacked(int64_t count = 5) const {
    std::vector<Tensor> all;
    all.reserve(size);
    for (int r = 0; r < size; ++r) all.push_back(held_by(r, count));
    return stack(all);
  }

  ProcessGroup group{{.timeout = std::chrono::minutes(1)}};
  int rank = group.rank();
  int size = group.size();
  float total = static_cast<float>(size * (size + 1)) / 2;
};

TEST_F(Collectives, AllReduceHasEachReduction) {
  const Tensor all = stacked();
  for (const auto& [op, expected] : {std::pair(ReduceOp::Sum, all.sum(0)),
                                     {ReduceOp::Average, all.mean(0)},
                                     {ReduceOp::Product, all.prod(0)},
                                     {ReduceOp::Min, all[0]},
                                     {ReduceOp::Max, all[size - 1]}}) {
    const Tensor x = held_by(rank);
    group.all_reduce(x, op);
    EXPECT_EQ(floats(x), floats(expected));
  }
}

TEST_F(Collectives, CarryEachDtype) {
  for (const graph::DtypeInfo& row : graph::kDtypes) {
    const auto typed = [&](const Tensor& x) { return (x - 1).to(row.dtype); };
    const Tensor summed = typed(held_by(rank));
    const Tensor sent = summed.clone();
    const Tensor gathered = group.all_gather(summed);
    group.all_reduce(summed);
    group.broadcast(sent, size - 1);
    EXPECT_EQ(floats(gathered), floats(typed(stacked()))) << row.name;
    EXPECT_EQ(floats(summed), floats((stacked() - 1).sum(0).to(row.dtype))) << row.name;
    EXPECT_EQ(floats(sent), floats(typed(held_by(size - 1)))) << row.name;
  }
}

TEST_F(Collectives, AllToAllAndScatterMovePiecesOfAnySize) {
  const Tensor pieces = stacked() + 100 * rank;
  EXPECT_EQ(floats(group.all_to_all(pieces)),
            floats(held_by(rank) + 100 * arange(size).unsqueeze(1)));
  EXPECT_EQ(floats(group.scatter(pieces, size - 1)), floats(held_by(rank) + 100 * (size - 1)));
  // Each rank sends as many rows as its peer's number, so rank 0 gets none.
  std::vector<int64_t> sent(size);
  std::iota(sent.begin(), sent.end(), 0);
  const Tensor rows = full({size * (size - 1) / 2, 2}, rank, kFloat32);
  EXPECT_EQ(floats(group.all_to_all(rows, sent, std::vector<int64_t>(size, rank))),
            floats(arange(size).to(kFloat32).unsqueeze(1).expand({size, 2 * rank})));
  EXPECT_THAT([&] { group.all_to_all(rows, {-1}, sent); },
              ThrowsMessage<Error>(HasSubstr("are not the rows")));
}

TEST_F(Collectives, ReduceBitsAndPassARingWithNoDeadlock) {
  const Tensor bits = tensor<int64_t>({1 << rank, 6});
  group.all_reduce(bits, ReduceOp::BitOr);
  EXPECT_THAT(bits.to_vector<int64_t>(), ElementsAre((1 << size) - 1, 6));
  EXPECT_THROW(group.send(bits, rank), Error);
  const int before = (rank + size - 1) % size;
  // Too large for MPI to buffer.
  const Tensor x = held_by(rank, 40000);
  if (size > 1) group.send(x, (rank + 1) % size);
  if (size > 1) group.recv(x, before);
  EXPECT_EQ(floats(x), floats(held_by(before, 40000)));
}

TEST_F(Collectives, ReduceScatterGivesEachRankItsPieceAndKeepsItsOperand) {
  const Tensor pieces = held_by(rank, 3 * size).view({size, 3});
  mark_step();
  const Tensor own = group.reduce_scatter(pieces);
  EXPECT_EQ(floats(own), floats(stacked(3 * size).sum(0).view({size, 3})[rank]));
  EXPECT_EQ(floats(pieces), floats(held_by(rank, 3 * size)));
}

TEST_F(Collectives, WorkThroughViewsAndOnEmptyAndSingleElements) {
  const Tensor x = full({2, 3}, rank + 1.0);
  const Tensor before = x.clone();
  group.all_reduce(x.select(1, 1));
  const auto own = static_cast<float>(rank + 1);
  EXPECT_THAT(floats(x), ElementsAre(own, total, own, own, total, own));
  EXPECT_THAT(floats(before), Each(own));
  EXPECT_EQ(group.all_gather(zeros({0})).sizes(), Dims({size, 0}));
  EXPECT_EQ(group.all_gather(full({}, own)).sum().item<float>(), total);
}

TEST_F(Collectives, AReadyTensorIsReducedInItsOwnBuffer) {
  const Tensor x = full({100'000}, rank + 1.0);
  start_counting();
  const std::byte* address = address_of(x);
  group.all_reduce(x);
  group.broadcast(x);
  mark_step();
  EXPECT_EQ(address_of(x), address);
  EXPECT_EQ(counts().copies, 0);
  EXPECT_THAT(floats(x), Each(total));
}

TEST_F(Collectives, RunThoughOnlyOneRankUsesThem) {
  Tensor kept;
  for (int i = 0; i < 3; ++i) {
    const Tensor x = full({4}, i * (rank + 1.0));
    group.all_reduce(x);
    if (rank == 0) kept = x;
  }
  mark_step();
  EXPECT_EQ(counts().collectives, size > 1 ? 3 : 0);
  if (rank == 0) EXPECT_THAT(floats(kept), Each(2 * total));
}

TEST_F(Collectives, KeepTheirOrderWhereverEachRankCuts) {
  // The later ones are ready first, and all have one shape, so a swap would go unnoticed.
  std::vector<Tensor> all;
  for (int i = 0; i < 20; ++i) {
    Tensor x = full({8, 8}, (rank + 1.0) * i);
    for (int k = i; k < 4; ++k) x = x.matmul(full({8, 8}, 0.125));
    group.all_reduce(all.emplace_back(x));
    if (i % (3 + 5 * rank) == 2) mark_step();
  }
  for (int i = 0; i < 20; ++i) EXPECT_THAT(floats(all[i]), Each(total * i));
}

TEST_F(Collectives, OfEveryStreamAreRunByAnyCut) {
  const Tensor first = full({4}, rank + 1.0);
  group.all_reduce(first);
  const StreamGuard aside{Stream()};
  const Tensor second = first * (rank + 1.0);
  group.all_reduce(second);
  mark_step();
  EXPECT_EQ(counts().collectives, size > 1 ? 2 : 0);
  EXPECT_THAT(floats(second), Each(total * total));
}

TEST_F(Collectives, StayRecordedWhileAnOpTakesAValueFromAnotherStream) {
  const Tensor aside = [] {
    const StreamGuard guard{Stream()};
    return full({4}, 10.0) * 2;
  }();
  const Tensor x = full({4}, rank + 1.0);
  group.all_reduce(x);
  EXPECT_THAT(floats(x + aside), Each(total + 20));
}

TEST_F(Collectives, ABarrierAndClosingCutFirst) {
  const Tensor x = full({4}, rank + 1.0);
  group.all_reduce(x);
  if (rank == 0) floats(x);
  group.barrier();
  group.all_reduce(x);
  if (rank == 0) floats(x);
  group.close();
  EXPECT_THAT(floats(x), Each(total * size));
  EXPECT_THAT([&] { group.all_reduce(x); },
              ThrowsMessage<Error>(HasSubstr("all_reduce: the process group is closed")));
}

TEST_F(Collectives, BadArgumentsAreRefusedAndSendNothing) {
  const Tensor x = ones({7});
  EXPECT_THAT([&] { group.broadcast(x, size); }, ThrowsMessage<Error>(HasSubstr("no rank")));
  EXPECT_THAT([&] { group.reduce_scatter(x); }, ThrowsMessage<Error>(HasSubstr("one piece")));
  EXPECT_THAT([&] { group.all_reduce(x.expand({2, 7})); },
              ThrowsMessage<Error>(HasSubstr("expanded")));
  EXPECT_THAT([&] { group.all_reduce(arange(3), ReduceOp::Average); },
              ThrowsMessage<Error>(HasSubstr("floating-point")));
  EXPECT_THAT([&] { group.all_gather(Tensor()); }, ThrowsMessage<Error>(HasSubstr("undefined")));
  mark_step();
  EXPECT_EQ(counts().collectives, 0);
}

}  // namespace
}  // namespace tarry::test
