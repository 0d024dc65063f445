#include "lazy/files/replace_file.h"

#include <csignal>
#include <fstream>
#include <vector>

#include <gmock/gmock.h>

#include "tests/scratch_folder.h"

namespace tarry::lazy {
namespace {

namespace fs = std::filesystem;
using testing::SizeIs;
using testing::UnorderedElementsAre;

class ReplaceFile : public testing::Test {
 protected:
  static void write(File& file) { file.write("new", 3); }
  std::vector<fs::path> files() const { return {fs::directory_iterator(folder_), {}}; }

  test::ScratchFolder scratch_;
  fs::path folder_ = scratch_.path();
};

using ReplaceFileDeathTest = ReplaceFile;

TEST_F(ReplaceFileDeathTest, RemovesWhatAKilledWriterLeftUnderAnyName) {
  EXPECT_EXIT(replace_file(folder_ / "step-1", [](File&) { std::raise(SIGKILL); }),
              testing::KilledBySignal(SIGKILL), "");
  ASSERT_THAT(files(), SizeIs(1));
  replace_file(folder_ / "step-2", write);
  EXPECT_THAT(files(), UnorderedElementsAre(folder_ / "step-2"));
}

TEST_F(ReplaceFile, SparesALiveWriterHoweverSlow) {
  replace_file(folder_ / "slow", [&](File& file) {
    fs::last_write_time(files().front(), fs::file_time_type::clock::now() - std::chrono::hours(1));
    replace_file(folder_ / "quick", write);
    write(file);
  });
  EXPECT_THAT(files(), UnorderedElementsAre(folder_ / "slow", folder_ / "quick"));
}

TEST_F(ReplaceFile, JudgesAnotherMachinesFileByItsAge) {
  const fs::path recent = folder_ / "a.elsewhere.partial-00000000";
  const fs::path old = folder_ / "b.elsewhere.partial-00000000";
  const fs::path notes = folder_ / "notes.partial-results";
  for (const fs::path& file : {recent, old, notes}) std::ofstream(file) << "part";
  for (const fs::path& file : {old, notes})
    fs::last_write_time(file, fs::last_write_time(file) - std::chrono::hours(1));
  replace_file(folder_ / "c", write);
  EXPECT_THAT(files(), UnorderedElementsAre(recent, notes, folder_ / "c"));
}

}  // namespace
}  // namespace tarry::lazy
