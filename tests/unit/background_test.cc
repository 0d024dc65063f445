#include "support/background.h"

#include <atomic>

#include <gtest/gtest.h>

namespace tarry {
namespace {

TEST(Background, AJobThatIsHeldBackForEverStillRuns) {
  const std::shared_ptr<void> hold = Background::hold_back();
  std::atomic<bool> ran = false;
  ASSERT_TRUE(Background::for_disk().post([&] { ran = true; }));
  Background::for_disk().finish();
  EXPECT_TRUE(ran);
}

}  // namespace
}  // namespace tarry
