// Several processes and one folder.

#include <csignal>
#include <future>

#include <fmt/format.h>

#include "tests/cache/scratch_cache.h"
#include "tests/command.h"

namespace tarry::test {
namespace {

using testing::HasSubstr;

class Processes : public ScratchCache {
 protected:
  Outcome work(int first, int count, const std::string& environment = "") const {
    return run_command(fmt::format("TARRY_CACHE=on TARRY_CACHE_DIR='{}' {} '" WORKER "' {} {}",
                                   folder_.string(), environment, first, count));
  }
  /// The worker is killed halfway through its `nth` write to the cache, or with ENOSPC each one
  /// fails.
  static std::string with_fault(const std::string& fault) {
    return "LD_PRELOAD='" FAULTY_WRITES "' WRITE_FAULT=" + fault;
  }
};

TEST_F(Processes, G7_ASecondCompilesNothing) {
  EXPECT_EQ(work(0, 5).output, "5 compiles\n");
  EXPECT_EQ(work(0, 5).output, "0 compiles\n");
  EXPECT_EQ(work(0, 5, "TARRY_CACHE=off").output, "5 compiles\n");
}

TEST_F(Processes, TheCacheIsOnByDefaultUnderTheXdgFolder) {
  work(0, 1,
       fmt::format("TARRY_CACHE= TARRY_CACHE_DIR= XDG_CACHE_HOME='{}'", (root_ / "xdg").string()));
  EXPECT_EQ(Cache(root_ / "xdg" / "tarry").hashes().size(), 1);
  work(0, 1,
       fmt::format("TARRY_CACHE= TARRY_CACHE_DIR= XDG_CACHE_HOME= HOME='{}'", root_.string()));
  EXPECT_EQ(Cache(root_ / ".cache" / "tarry").hashes().size(), 1);
}

TEST_F(Processes, AFullDiskIsOneWarning) {
  const Outcome run = work(0, 5, with_fault("ENOSPC"));
  EXPECT_EQ(run.status, 0);
  EXPECT_EQ(std::ranges::count(run.output, '\n'), 2) << run.output;
  EXPECT_THAT(run.output, HasSubstr("No space left on device"));
  EXPECT_TRUE(fs::is_empty(folder_));
}

TEST_F(Processes, EightShareAFolderWhileSomeAreKilledWriting) {
  // The bound is small, so that they also remove what the others are about to read.
  const std::string bound = "TARRY_CACHE_SIZE=150k ";
  std::vector<std::future<Outcome>> runs;
  runs.reserve(8);
  for (int i = 0; i < 8; ++i) {
    // With another option, the others cannot do the doomed ones' writing for them.
    const std::string fate =
        i % 3 == 0 ? "TARRY_DONATE=0 " + with_fault(std::to_string(1 + i)) : "";
    runs.push_back(
        std::async(std::launch::async, [=, this] { return work(5 * i, 80, bound + fate); }));
  }
  for (int i = 0; i < 8; ++i) {
    const Outcome run = runs[i].get();
    EXPECT_EQ(run.status, i % 3 == 0 ? 128 + SIGKILL : 0) << run.output;
    EXPECT_THAT(run.output, testing::Not(HasSubstr("not being kept")));
  }
  const auto is_partial = [](const fs::path& file) {
    return file.extension().string().starts_with(".partial");
  };
  EXPECT_EQ(std::count_if(fs::directory_iterator(folder_), {}, is_partial), 3);
  EXPECT_THAT(cache_.verify(), testing::IsEmpty());
  EXPECT_EQ(work(0, 40).status, 0);
}

TEST_F(Processes, OneThatWritesNothingStillRemovesWhatAKilledOneLeft) {
  work(0, 2);
  const fs::path abandoned = folder_ / (std::string(32, 'a') + ".partial-00000000");
  std::ofstream(abandoned) << "part";
  fs::last_write_time(abandoned, fs::last_write_time(abandoned) - std::chrono::hours(1));
  EXPECT_EQ(work(0, 2).output, "0 compiles\n");
  EXPECT_FALSE(fs::exists(abandoned));
}

TEST_F(Processes, ACpuWarmsTheCacheOfAGpu) {
  if (!current_device().is_cuda()) GTEST_SKIP() << "the GPU's suite runs this";
  EXPECT_EQ(work(0, 3, "TARRY_DEVICE=cpu").output, "3 compiles\n");
  for (const std::string& hash : cache_.hashes())
    cache_.compile(hash, session().device().target().processor);
  const Outcome on_gpu = work(0, 3);
  EXPECT_EQ(on_gpu.status, 0);
  EXPECT_EQ(on_gpu.output, "0 compiles\n");
}

}  // namespace
}  // namespace tarry::test
