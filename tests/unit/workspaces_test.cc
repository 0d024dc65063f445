#include "runtime/workspaces.h"

#include <gtest/gtest.h>

namespace tarry::runtime {
namespace {

constexpr int64_t kUnit = int64_t{64} << 20;

TEST(Workspaces, StartInTheArenaOnlyWhereTheirStepLeavesItFree) {
  proto::Executable executable;
  executable.set_arena_bytes(4 * kUnit);
  const auto add = [&](int64_t offset, int64_t size, uint32_t first, uint32_t last) {
    proto::Executable::Temporary& value = *executable.add_temporaries();
    value.set_offset(offset * kUnit);
    value.set_bytes(size * kUnit);
    value.set_first_step(first);
    value.set_last_step(last);
  };
  add(0, 1, 0, 3);
  add(1, 1, 0, 1);
  add(2, 1, 1, 3);
  add(3, 1, 1, 1);

  Workspaces workspaces(executable);
  EXPECT_EQ(workspaces.place(2, kUnit), kUnit);
  EXPECT_EQ(workspaces.extra_bytes(), 0);
  EXPECT_EQ(workspaces.place(3, 2 * kUnit), 3 * kUnit);
  EXPECT_EQ(workspaces.extra_bytes(), kUnit);
  EXPECT_EQ(workspaces.place(1, 2 * kUnit), 4 * kUnit);
  EXPECT_EQ(workspaces.extra_bytes(), 2 * kUnit);
}

}  // namespace
}  // namespace tarry::runtime
