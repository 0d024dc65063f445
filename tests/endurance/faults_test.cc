// What a training step asks of the system fails, each request in turn.

#include <atomic>
#include <cerrno>

#include <gmock/gmock.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/endurance/trainer.h"

namespace {

/// The request for executable memory that brings this to zero is refused.
std::atomic<int> requests_until_refusal = 0;

}  // namespace

// LLVM is linked into this program, and so calls this one.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" int mprotect(void* address, size_t bytes, int access) noexcept {
  if ((access & PROT_EXEC) == 0 || --requests_until_refusal != 0)
    return static_cast<int>(syscall(SYS_mprotect, address, bytes, access));
  errno = EACCES;
  return -1;
}

namespace tarry::test {
namespace {

using Faults = FreshSession;

TEST_F(Faults, EachAllocationOfAStepMayFailAndNothingIsLost) {
  const int64_t capacity = allocator().capacity();
  int failures = 0;
  const auto train = [&](bool starved) {
    manual_seed(1);
    Trainer trainer;
    mark_step();
    // The first step also makes the optimizer's state.
    for (int step = 0; step < 2; ++step) {
      const auto before = trainer.weights();
      for (int64_t room = starved ? 0 : capacity / 2;; room += 64) {
        allocator().release_cache();
        allocator().set_capacity(allocator().stats().reserved + room);
        manual_seed(step);
        try {
          trainer.step(40);
          break;
        } catch (const Error& error) {
          ++failures;
          EXPECT_THAT(error.what(), testing::HasSubstr("out of memory"));
          EXPECT_EQ(trainer.weights(), before);
        }
      }
      allocator().set_capacity(capacity);
    }
    return trainer.weights();
  };
  EXPECT_EQ(train(true), train(false));
  EXPECT_GT(failures, 8);
}

TEST_F(Faults, EachKernelOfAStepMayFailToLoadAndNothingIsLost) {
  const auto train = [](int refused) {
    set_donation(true);
    manual_seed(1);
    Trainer trainer;
    const auto before = trainer.weights();
    requests_until_refusal = refused;
    manual_seed(2);
    if (refused > 0) {
      EXPECT_THAT([&] { trainer.step(40); }, testing::ThrowsMessage<Error>(testing::AllOf(
                                                 testing::HasSubstr("cannot load a kernel"),
                                                 testing::HasSubstr("Permission denied"))));
      EXPECT_EQ(trainer.weights(), before);
      manual_seed(2);
    }
    trainer.step(40);
    return trainer.weights();
  };
  const auto expected = train(0);
  const int kernels = -requests_until_refusal;
  ASSERT_GT(kernels, 4);
  for (int refused = 1; refused <= kernels; ++refused) EXPECT_EQ(train(refused), expected);
}

}  // namespace
}  // namespace tarry::test
