#include <cstdlib>
#include <set>
#include <string>

#include <gtest/gtest.h>

#include "tests/inspection.h"
#include "tests/oracle/estimates.h"
#include "tests/programs/exact_program.h"
#include "tests/programs/slopes.h"
#include "tests/programs/trial.h"

namespace tarry::test {
namespace {

constexpr size_t kExactStatements = 40;
constexpr uint64_t kExactBatch = 100;
constexpr size_t kMixedStatements = 10;
constexpr uint64_t kMixedBatch = 64;
constexpr size_t kMostStatements = 200;
constexpr uint64_t kLongBatch = 8;
constexpr size_t kDifferentiatedStatements = 5;
constexpr uint64_t kDifferentiatedBatch = 200;

uint64_t setting(const char* name, uint64_t otherwise) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::stoull(text) : otherwise;
}

auto seeds(uint64_t quick_batch) {
  const uint64_t first = setting("FIRST_PROGRAM", 0);
  return testing::Range(first, first + setting("PROGRAMS", quick_batch));
}

class RandomProgram : public FreshSession, public testing::WithParamInterface<uint64_t> {
 protected:
  static Program of_length(size_t statements) {
    return random_program(GetParam(), setting("STATEMENTS", statements));
  }

  static void expect_no_failure(const Program& program, const Check& check, const char* name) {
    const int64_t memory_before = memory_allocated();
    if (setting("SHRINK", 1) == 0) {
      EXPECT_EQ(check(program), std::nullopt);
    } else if (const auto failure = shortest_failure(program, check)) {
      ADD_FAILURE() << failure->as_test(fmt::format("Program{}", GetParam()), name);
    }
    EXPECT_EQ(memory_allocated(), memory_before);
  }
};

class ExactPrograms : public RandomProgram {};
class MixedPrograms : public RandomProgram {};
class LongPrograms : public RandomProgram {};
class DifferentiatedPrograms : public RandomProgram {};

TEST_P(ExactPrograms, AgreeWithTheEagerModel) {
  expect_no_failure(of_length(kExactStatements), check_against_eager_model,
                    "check_against_eager_model");
}

TEST_P(MixedPrograms, AgreeWithTheInterpreter) {
  expect_no_failure(of_length(kMixedStatements), check_against_interpreter,
                    "check_against_interpreter");
}

TEST_P(LongPrograms, AgreeWithTheInterpreter) {
  // The mixed programs of the same seeds would be their beginnings.
  expect_no_failure(long_program(~GetParam(), setting("STATEMENTS", kMostStatements)),
                    check_against_interpreter, "check_against_interpreter");
}

TEST_P(DifferentiatedPrograms, AgreeWithFiniteDifferences) {
  expect_no_failure(of_length(kDifferentiatedStatements), check_against_finite_differences,
                    "check_against_finite_differences");
}

INSTANTIATE_TEST_SUITE_P(, ExactPrograms, seeds(kExactBatch), testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(, MixedPrograms, seeds(kMixedBatch), testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(, LongPrograms, seeds(kLongBatch), testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(, DifferentiatedPrograms, seeds(kDifferentiatedBatch),
                         testing::PrintToStringParamName());

class QuickBatch : public FreshSession {
 protected:
  QuickBatch() {
    for (uint64_t seed = 0; seed < kMixedBatch; ++seed)
      steps_.push_back(whole_graph_of(random_program(seed, kMixedStatements)));
  }
  const std::vector<CapturedStep>& steps() const { return steps_; }

 private:
  std::vector<CapturedStep> steps_;
};

TEST_F(QuickBatch, ReadsResultsOfEveryPrimitiveAndDtype) {
  std::set<graph::Op> ops;
  std::set<Dtype> dtypes;
  for (const CapturedStep& step : steps()) {
    for (graph::NodeId id = 0; id < step.graph.size(); ++id) ops.insert(step.graph.node(id).op);
    for (const graph::Output& output : step.graph.outputs())
      dtypes.insert(step.graph.node(output.node).dtype);
  }
  for (const graph::OpInfo& row : graph::kOps) {
    // Only the compiler makes an identity, and on a GPU the rank is on its own.
    if (row.op == graph::Op::Identity) continue;
    // Only the PyTorch device records these, and its tests compare them with eager.
    if (row.kind == graph::Kind::Routine) continue;
    // These need a real peer, which tests/distributed/ has.
    if (graph::Collective{.op = row.op}.is_between_two()) continue;
    if (row.kind == graph::Kind::Collective && current_device().is_cuda()) continue;
    EXPECT_TRUE(ops.contains(row.op)) << row.name;
  }
  EXPECT_EQ(dtypes.size(), graph::kDtypes.size());
}

TEST_F(QuickBatch, IsMostlyHeldToTightBounds) {
  int reads = 0;
  double tight = 0;
  for (const CapturedStep& step : steps()) {
    for (const oracle::Estimate& estimate :
         oracle::estimate(step.graph, step.inputs, step.scalars)) {
      ++reads;
      const auto count = std::ranges::count_if(estimate.error, [](double x) { return x < 1e-3; });
      tight += static_cast<double>(count) / estimate.error.size();
    }
  }
  RecordProperty("tight", std::to_string(tight / reads));
  EXPECT_GT(tight / reads, 0.85);
}

TEST(QuickBatchOfDerivatives, MostlyHasSlopesToCompare) {
  uint64_t compared = 0;
  for (uint64_t seed = 0; seed < kDifferentiatedBatch; ++seed)
    compared += slopes_of(random_program(seed, kDifferentiatedStatements)).has_value();
  RecordProperty("compared", std::to_string(compared));
  EXPECT_GT(compared, kDifferentiatedBatch / 2);
}

TEST(Slopes, AreNotComparedWhereAHugeValueSwallowsTheStep) {
  EXPECT_TRUE(can_follow(1e3, 1e3));
  EXPECT_FALSE(can_follow(1e12, 1e12));
}

TEST(ShortestFailure, KeepsOnlyWhatTheFailureNeeds) {
  const Program program = random_program(0, 20);
  const auto check = [&](const Program& tried) -> std::optional<std::string> {
    const auto first = std::ranges::find(tried, program[3].seed, &Statement::seed);
    const auto second = std::ranges::find(tried, program[11].seed, &Statement::seed);
    if (first == tried.end() || second == tried.end() || second->depth < 2) return std::nullopt;
    return fmt::format("{} statements, of depths {} and {}", tried.size(), first->depth,
                       second->depth);
  };
  EXPECT_EQ(shortest_failure(program, check).value().as_test("Found", "check"),
            fmt::format("// 2 statements, of depths 0 and 2\n"
                        "TEST_F(FreshSession, Found) {{\n  const Program program = {{\n"
                        "      {{{}U, 0}},\n      {{{}U, 2}},\n"
                        "  }};\n  EXPECT_EQ(check(program), std::nullopt);\n}}\n",
                        program[3].seed, program[11].seed));
  EXPECT_FALSE(shortest_failure(random_program(1, 20), check));
}

}  // namespace
}  // namespace tarry::test
