// A known graph at new sizes: what it compiles, and what it does to the caches.

#include <future>
#include <map>

#include "tests/cache/scratch_cache.h"

namespace tarry::test {
namespace {

using testing::Each;
using testing::FloatNear;
using testing::HasSubstr;
using testing::SizeIs;

class ChangingShapes : public ScratchCache {
 protected:
  /// No other test has this kernel at this `width`.
  static std::vector<float> step(int64_t rows, int64_t width) {
    std::vector<float> values(rows * width);
    for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i % 13) / 7;
    return floats(softmax((tensor(values, {rows, width}) * 1.5).sin(), 1));
  }

  static int64_t kernels_for(int64_t rows, int64_t width) {
    const int64_t before = metrics::kernel_compile_count();
    step(rows, width);
    return metrics::kernel_compile_count() - before;
  }

  /// It keeps the warning about many graphs out of the log.
  static void stream_of_others(int64_t count) {
    messages_of([count] {
      for (int64_t rows = 100; rows < 100 + count; ++rows) step(rows, 5);
    });
  }
};

TEST_F(ChangingShapes, TheSecondSizeCompilesOnceMoreAndNoLaterOneDoes) {
  EXPECT_EQ(kernels_for(3, 21), 1);
  EXPECT_EQ(kernels_for(4, 21), 1);
  for (const int64_t rows : {5, 2, 0, 64, 333}) EXPECT_EQ(kernels_for(rows, 21), 0) << rows;
  EXPECT_EQ(metrics::compile_count(), 6);
  EXPECT_EQ(metrics::graph_count(), 6);
}

TEST_F(ChangingShapes, AGraphThatWasForeseenIsRightAndAWrongGuessIsNotUsed) {
  messages_of([] {
    // The guess after the last of each run is wrong, and that after 3 has no elements.
    for (const int64_t length : {20, 22, 24, 26, 28, 30, 31, 15, 12, 9, 6, 3, 40}) {
      const Tensor x = arange(2 * length).view({2, length}).to(kFloat32);
      EXPECT_EQ(x.slice(1, 1).matmul(ones({length - 1, 1})).sum().item<float>(),
                2 * length * (length - 1))
          << length;
    }
  });
  EXPECT_EQ(metrics::compile_count(), 13);
}

TEST_F(ChangingShapes, AnAxisThatHasNotVariedIsAConstant) {
  step(3, 22);
  step(4, 22);
  EXPECT_EQ(kernels_for(5, 23), 1);
  EXPECT_EQ(kernels_for(6, 25), 0);
}

TEST_F(ChangingShapes, AnotherProcessLearnsFromWhatItLoadsThatASizeVaries) {
  step(3, 26);
  step(4, 26);
  restart();
  step(4, 26);
  EXPECT_EQ(metrics::compile_count(), 0);
  EXPECT_EQ(kernels_for(9, 26), 0);
}

TEST_F(ChangingShapes, ASizeThatKeepsRepeatingIsSpecializedToTheSameBits) {
  step(3, 27);
  const std::vector<float> general = step(7, 27);
  const auto stored = [&] { return cache_.show(cache_.hashes().front()); };
  EXPECT_THAT(stored(), HasSubstr("for any size"));

  const NoCompileGuard no_new_graph;
  for (int i = 0; i < 20; ++i) {
    EXPECT_EQ(step(7, 27), general);
    Background::for_compiles().finish();
  }
  EXPECT_EQ(metrics::value("Specializations"), 1);
  EXPECT_EQ(metrics::kernel_compile_count(), 3);
  EXPECT_EQ(metrics::compile_count(), 2);
  EXPECT_THAT(stored(), testing::Not(HasSubstr("for any size")));
}

TEST_F(ChangingShapes, SizesThatComeBackOnlyNowAndThenAreNot) {
  for (int turn = 0; turn < 20; ++turn) stream_of_others(60);
  Background::for_compiles().finish();
  stream_of_others(60);
  EXPECT_EQ(metrics::value("Specializations"), 0);
}

TEST_F(ChangingShapes, OneOffGraphsPushNoSteadyOneOutOfEitherCache) {
  settings_.max_bytes = 200'000;
  restart();
  step(3, 28);
  step(3, 28);
  stream_of_others(400);
  EXPECT_LT(files(".graph").size(), 200);
  const int64_t hits = counts().memory_hits;
  step(3, 28);
  EXPECT_EQ(counts().memory_hits, hits + 1);
  restart();
  step(3, 28);
  EXPECT_EQ(metrics::compile_count(), 0);
}

TEST_F(ChangingShapes, AGraphOfKnownKernelsDoesNotWaitForTheDisk) {
  step(3, 29);
  step(4, 29);
  std::promise<void> go_on;
  Background::for_disk().post([told = go_on.get_future().share()] { told.wait(); });
  EXPECT_THAT(step(5, 29), SizeIs(5 * 29));
  EXPECT_EQ(std::ranges::count(fs::directory_iterator(folder_), ".graph",
                               [](const auto& file) { return file.path().extension(); }),
            2);
  go_on.set_value();
  EXPECT_THAT(files(".graph"), SizeIs(3));
}

TEST_F(ChangingShapes, ASecondRunFindsEverySizeOnTheDisk) {
  stream_of_others(30);
  restart();
  stream_of_others(30);
  EXPECT_EQ(metrics::compile_count(), 0);
}

TEST_F(ChangingShapes, TheReportLinksToEachOfAGroup) {
  for (const int64_t rows : {3, 4}) step(rows, 31);
  ASSERT_THAT(cache_.hashes(), SizeIs(2));
  for (const std::string& hash : cache_.hashes())
    EXPECT_THAT(cache_.report(), HasSubstr("href=\"#g" + hash.substr(0, 8)));
}

TEST_F(ChangingShapes, TheListingGroupsThem) {
  step(3, 30);
  EXPECT_THAT(floats(tensor({1.0F, 1.0F}).exp()), Each(FloatNear(2.718F, 1e-3)));
  for (const int64_t rows : {4, 5, 6, 7, 8}) step(rows, 30);
  EXPECT_THAT(cache_.list(), HasSubstr("6 graphs that differ only in sizes"));
  std::map<std::string, int> groups;
  for (const auto& entry : nlohmann::json::parse(cache_.list(Format::Json)))
    ++groups[entry["outline"]];
  EXPECT_THAT(groups, testing::UnorderedElementsAre(testing::Pair(testing::_, 6),
                                                    testing::Pair(testing::_, 1)));
}

}  // namespace
}  // namespace tarry::test
