#include "runtime/collectives/agreement.h"

#include <gtest/gtest.h>

namespace tarry::runtime {
namespace {

/// Its peer always agrees.
class Counting final : public Transport {
 public:
  Counting() : Transport(/*rank=*/0, /*size=*/2, {}) {}

  void run(const Call&) override {}
  void pass(const Messages&, Channel) override { ++comparisons; }
  void raise_alarm(int64_t number) override { alarm = number; }
  int64_t last_alarm() override { return alarm; }

  int comparisons = 0;
  int64_t alarm = -1;
};

class Agreeing : public testing::Test {
 protected:
  /// How many comparisons it takes, with a collective for each letter.
  int issue(const std::string& letters) {
    for (const char letter : letters)
      agreement_.reach({.text = {letter}, .place = place_++}, /*meets=*/false);
    return std::exchange(transport_.comparisons, 0);
  }

  Counting transport_;
  Agreement agreement_{transport_};
  int64_t place_ = 0;
};

TEST_F(Agreeing, StepsThatRepeatAreNotComparedHoweverLongTheyGoOn) {
  const std::string step = "egggghhsgsgsgse";
  EXPECT_GT(issue(step + step + step), 0);
  for (int i = 0; i < 2000; ++i) ASSERT_EQ(issue(step), 0) << i;
  EXPECT_EQ(issue("x"), 1);
  EXPECT_EQ(transport_.alarm, place_ - 1);
}

TEST_F(Agreeing, ACollectiveOfEveryThirdStepIsLearntToo) {
  const std::string cycle = "ggsggsggsl";
  issue(cycle + cycle + cycle);
  EXPECT_EQ(issue(cycle + cycle), 0);
}

TEST_F(Agreeing, AnAlarmDisputesOnlyWhatWasStartedWithNoComparison) {
  issue("ababab");
  for (const auto& [alarm, is_disputed] : {std::pair(1, false), {6, false}, {5, true}}) {
    transport_.alarm = alarm;
    EXPECT_EQ(agreement_.disputed().has_value(), is_disputed) << alarm;
  }
}

}  // namespace
}  // namespace tarry::runtime
