// Graphs that are compiled in sections, against the reference interpreter.

#include <random>
#include <set>

#include <gmock/gmock.h>

#include "executable/validate.h"
#include "lowering/sections/decoding.h"
#include "lowering/sections/join.h"
#include "tarry/tarry.h"
#include "tests/kernels/captured_step.h"
#include "tests/kernels/cases.h"
#include "tests/session.h"

namespace tarry::test {
namespace {

using lowering::Section;
using Message = proto::Executable;
using Tensors = std::vector<Tensor>;

lowering::Compiler& compiler() {
  static lowering::Compiler shared(engine::backend_for(session().device().target()));
  return shared;
}

Message compiled_in_random_sections(const graph::Graph& graph, uint32_t seed) {
  std::mt19937 random(seed);
  std::vector<bool> sides(graph.size());
  for (size_t id = 1; id < sides.size(); ++id) sides[id] = sides[id - 1] != (random() % 4 == 0);
  const std::vector<Section> sections = lowering::split(graph, sides);
  std::vector<std::shared_ptr<const Message>> executables;
  executables.reserve(sections.size());
  for (const Section& section : sections)
    executables.push_back(std::make_shared<Message>(compiler().compile(section.graph, {})));
  return lowering::join(graph, sections, executables);
}

/// A library's workspace may lie wherever these say that the arena is idle.
void expect_temporaries_to_cover_launches(const Message& executable) {
  for (uint32_t now = 0; const Message::Step& step : executable.steps()) {
    for (const Message::Argument& argument : step.launch().arguments()) {
      if (!argument.has_arena_offset()) continue;
      EXPECT_TRUE(std::ranges::any_of(executable.temporaries(),
                                      [&](const auto& held) {
                                        const int64_t at = argument.arena_offset() - held.offset();
                                        return held.first_step() <= now &&
                                               now <= held.last_step() && at >= 0 &&
                                               at < held.bytes();
                                      }))
          << "step " << now;
    }
    ++now;
  }
}

TEST(Sections, AGraphThatIsCutAnywhereMatchesTheOracle) {
  uint32_t cut = 0;
  for (const KernelCase& each : kernel_cases()) {
    if (!each.name.ends_with("_67x33") && each.name != "sorts_and_scans") continue;
    SCOPED_TRACE(each.name);
    const CapturedStep step = CapturedStep::of(each.record);
    const auto replaces = [](graph::Output output) { return output.previous != graph::kNone; };
    if (std::ranges::any_of(step.graph.outputs(), replaces)) continue;
    const Message joined = compiled_in_random_sections(step.graph, ++cut);
    cache::validate(joined, step.graph);
    expect_temporaries_to_cover_launches(joined);
    EXPECT_TRUE(step.agrees_with_interpreter(step.run(session().device(), joined)));
  }
  EXPECT_GE(cut, 10);
}

enum class Attending : uint8_t { Fused, ByMatmuls, AfterReordering };

class Decoding : public testing::TestWithParam<Attending> {
 protected:
  static constexpr int64_t kBatch = 2;
  static constexpr int64_t kHeads = 3;
  static constexpr int64_t kDepth = 8;

  static Tensor attend(const Tensor& query, const Tensor& cache) {
    if (GetParam() == Attending::Fused) return scaled_dot_product_attention(query, cache, cache);
    const Tensor unseen = arange(cache.size(2)) < 1;
    return softmax(query.matmul(cache.transpose(2, 3)) - unseen * 100, 3).matmul(cache);
  }

  static CapturedStep step(int layers, int64_t length) {
    return CapturedStep::of([&] {
      manual_seed(0);
      const Tensor weight = randn({kHeads * kDepth, kHeads * kDepth}) / 4;
      const Tensor beams = tensor({1, 0});
      Tensor x = randn({kBatch, kHeads * kDepth});
      Tensors kept;
      for (int i = 0; i < layers; ++i) kept.push_back(randn({kBatch, kHeads, length, kDepth}));
      mark_step();
      for (Tensor& cache : kept) {
        const Tensor heads = (x.matmul(weight) * 0.5).tanh().view({kBatch, kHeads, 1, kDepth});
        if (GetParam() == Attending::AfterReordering) cache = cache.index_select(0, beams);
        cache = cat({cache, heads}, 2);
        x = x + attend(heads, cache).reshape(x.sizes()).matmul(weight).sin();
      }
      kept.insert(kept.end(), {x, weight});
      return kept;
    });
  }

  /// The nodes that must be lowered for a token, when the one before it has been.
  static int64_t new_nodes(int layers) {
    std::set<std::string> known;
    int64_t nodes = 0;
    for (const int64_t length : {10, 11}) {
      nodes = 0;
      for (const Section& section : lowering::sections_of_decoding(step(layers, length).graph))
        nodes += known.insert(section.graph.hash().hex()).second ? section.graph.size() : 0;
    }
    return nodes;
  }
};

TEST_P(Decoding, ATokenLowersNoMoreInADeeperModel) {
  EXPECT_GT(new_nodes(2), 0);
  EXPECT_EQ(new_nodes(20), new_nodes(2));
}

TEST_P(Decoding, MatchesTheOracleWhereTheLengthIsAlsoAnotherSize) {
  for (const int64_t length : {kHeads + 2, kHeads + 3, kDepth, kHeads * kDepth - 1}) {
    const CapturedStep token = step(2, length);
    const auto outputs = token.run(session().device(), compiler(), {});
    EXPECT_TRUE(token.agrees_with_interpreter(outputs)) << length;
    EXPECT_EQ(token.run(session().device(), compiler(), {.donate = false}), outputs) << length;
  }
}

TEST_P(Decoding, IsPlannedAsAWholeIfItsSectionsDoNotFit) {
  const CapturedStep token = step(2, 6);
  const Message joined = compiler().compile(token.graph, {});
  EXPECT_EQ(joined.unlimited_bytes(), 0);
  EXPECT_EQ(compiler().compile(token.graph, {.room = footprint_of(joined) - 1}).unlimited_bytes(),
            footprint_of(joined));
  EXPECT_THAT(compiler().print(token.graph, {}, "fuse"), testing::HasSubstr("// -----"));
  EXPECT_THAT(compiler().print(token.graph, {.room = 1}, "fuse"),
              testing::Not(testing::HasSubstr("// -----")));
  EXPECT_TRUE(
      token.agrees_with_interpreter(token.run(session().device(), compiler(), {.room = 1})));
}

INSTANTIATE_TEST_SUITE_P(, Decoding,
                         testing::Values(Attending::Fused, Attending::ByMatmuls,
                                         Attending::AfterReordering));

TEST(Sections, AModelWithNoGrowingCacheIsTheSameSectionForEachToken) {
  const auto model_at = [](int64_t length) {
    const CapturedStep step = CapturedStep::of([&] {
      Tensor tokens = randint(0, 4, {length});
      const Tensor weight = randn({4, 4});
      mark_step();
      const Tensor logits = weight.index_select(0, tokens.slice(0, -1)).matmul(weight);
      tokens = cat({tokens, logits.argmax(1)}, 0);
      return Tensors{tokens, weight};
    });
    return lowering::sections_of_decoding(step.graph).at(1).graph;
  };
  EXPECT_TRUE(model_at(7) == model_at(8));
}

TEST(Sections, ALargeTensorIsNotCarriedFromOneToTheNext) {
  const auto sections_with_log_of = [](int64_t width) {
    const CapturedStep step = CapturedStep::of([&] {
      Tensor cache = randn({50, 4});
      Tensor x = randn({1, 4});
      mark_step();
      const Tensor log = zeros({3, width});
      cache = cat({cache, x}, 0);
      for (int64_t turn = 0; turn < 3; ++turn) {
        x = x.matmul(cache.t()).matmul(cache).tanh();
        log.select(0, turn).copy_(x.sum());
      }
      return Tensors{cache, log};
    });
    return lowering::sections_of_decoding(step.graph);
  };
  EXPECT_THAT(sections_with_log_of(4), testing::SizeIs(6));
  EXPECT_THAT(sections_with_log_of(1000), testing::IsEmpty());
}

TEST(Sections, AListThatOnlyGrowsIsNoDecoder) {
  const CapturedStep step = CapturedStep::of([] {
    Tensor losses = randn({5});
    const Tensor x = randn({4, 4});
    mark_step();
    losses = cat({losses, x.matmul(x).sum().view({1})}, 0);
    return Tensors{losses};
  });
  EXPECT_THAT(lowering::sections_of_decoding(step.graph), testing::IsEmpty());
}

}  // namespace
}  // namespace tarry::test
