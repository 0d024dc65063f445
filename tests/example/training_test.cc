// Runs the example's executable, as a user does.

#include <string>

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "tests/command.h"
#include "tests/scratch_folder.h"

namespace fashion_mnist {
namespace {

using tarry::test::Outcome;

nlohmann::json last_line(const Outcome& run) {
  return nlohmann::json::parse(
      run.output.substr(run.output.rfind('\n', run.output.size() - 2) + 1));
}

Outcome train(const std::string& arguments, const std::string& environment = "") {
  return tarry::test::run_command(environment + " '" TRAIN_EXAMPLE "' " + arguments);
}

TEST(Example, LearnsInThreeEpochsWithFewGraphs) {
  const Outcome run = train("--epochs 3 --json");
  ASSERT_EQ(run.status, 0) << run.output;
  const nlohmann::json figures = last_line(run);
  EXPECT_GE(figures.at("test_accuracy"), 0.85);
  EXPECT_LE(figures.at("graph_count"), 16);
  EXPECT_GT(figures.at("alias_count"), 0);
  EXPECT_EQ(figures.at("compile_count"), figures.at("graph_count"));
  EXPECT_GT(figures.at("seconds"), 0);
}

TEST(Example, MatchesThePublishedAccuracyByDefault) {
  const Outcome run = train("--json");
  ASSERT_EQ(run.status, 0) << run.output;
  EXPECT_GE(last_line(run).at("test_accuracy"), 0.88);
  EXPECT_LE(last_line(run).at("graph_count"), 16);
}

TEST(Example, TheCnnReachesNinetyOnePercent) {
  const Outcome run = train("--model cnn --json");
  ASSERT_EQ(run.status, 0) << run.output;
  EXPECT_GE(last_line(run).at("test_accuracy"), 0.91);
}

TEST(Example, G7_ASecondRunCompilesNothingAndScoresTheSame) {
  const tarry::test::ScratchFolder cache;
  const std::string environment = "TARRY_CACHE=on TARRY_CACHE_DIR=" + cache.path().string();
  const nlohmann::json cold = last_line(train("--epochs 2 --json", environment));
  const nlohmann::json warm = last_line(train("--epochs 2 --json", environment));
  EXPECT_GT(cold.at("compile_count"), 0);
  EXPECT_EQ(warm.at("compile_count"), 0);
  for (const char* figure : {"test_accuracy", "graph_count", "alias_count"})
    EXPECT_EQ(warm.at(figure), cold.at(figure)) << figure;
}

TEST(Example, NamesAMissingDataFile) {
  const Outcome run = train("--data no-such-folder");
  EXPECT_EQ(run.status, 1);
  EXPECT_THAT(run.output, testing::HasSubstr("no-such-folder/train-images-idx3-ubyte is missing"));
}

}  // namespace
}  // namespace fashion_mnist
