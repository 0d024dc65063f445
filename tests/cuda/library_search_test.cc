// Where NVIDIA's libraries are looked for, and how their statuses are thrown.

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include <dlfcn.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include "support/nvidia/driver.h"
#include "support/nvidia/library_folders.h"

namespace tarry::nvidia {

/// A library whose message only looks like the driver's.
enum class Imitation : int { Success, Failure };

template <>
std::string name_of(Imitation) {
  return "IMITATION_OUT_OF_MEMORY";
}

namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::HasSubstr;
using testing::ThrowsMessage;

/// The C library stands in for NVIDIA's, under their names.
class LibrarySearch : public testing::Test {
 protected:
  LibrarySearch() { fs::create_directories(folder); }
  ~LibrarySearch() override {
    unsetenv("TARRY_CUDA_LIBRARY_DIR");
    library_folders().clear();
    fs::remove_all(folder);
  }

  void provide(const char* soname) const {
    Dl_info libc{};
    ASSERT_NE(dladdr(dlsym(RTLD_NEXT, "getpid"), &libc), 0);
    fs::create_symlink(libc.dli_fname, folder / soname);
  }
  static void choose(const fs::path& chosen) {
    setenv("TARRY_CUDA_LIBRARY_DIR", chosen.c_str(), 1);
  }
  static auto opening(const char* soname) {
    return [soname] { SharedLibrary(soname, "the stand-in").find("getpid"); };
  }
  static auto blames_the_variable(const char* words) {
    return ThrowsMessage<Error>(AllOf(HasSubstr("TARRY_CUDA_LIBRARY_DIR: "), HasSubstr(words)));
  }

  const fs::path folder = fs::path(testing::TempDir()) / fmt::format("libraries-{}", getpid());
};

TEST_F(LibrarySearch, ReachesTheFoldersThatWereAdded) {
  provide("libstand_in.so.1");
  EXPECT_THAT(opening("libstand_in.so.1"),
              ThrowsMessage<MissingLibrary>(HasSubstr("the stand-in is missing")));
  library_folders() = {folder / "absent", folder};
  EXPECT_NO_THROW(opening("libstand_in.so.1")());
}

TEST_F(LibrarySearch, TheChosenFolderMayHaveOnlySomeLibraries) {
  provide("libnccl.so.2");
  choose(folder);
  EXPECT_THAT([] { SharedLibrary("libnccl.so.2", "NCCL").find("ncclAllReduce"); },
              ThrowsMessage<Error>(HasSubstr("has no ncclAllReduce")));
  EXPECT_NO_THROW(opening("libc.so.6")());
}

TEST_F(LibrarySearch, AnEmptyVariableChoosesNothing) {
  choose("");
  EXPECT_NO_THROW(opening("libc.so.6")());
}

TEST_F(LibrarySearch, AWrongFolderIsAnError) {
  choose(folder / "absent");
  EXPECT_THAT(opening("libc.so.6"), blames_the_variable("absent' is not a folder"));
  provide("libcublasLt.so.12");
  choose(folder);
  EXPECT_THAT(opening("libc.so.6"), blames_the_variable("has none of libcuda.so.1, "));
}

TEST_F(LibrarySearch, AChosenLibraryThatDoesNotLoadIsNotPassedOver) {
  std::ofstream(folder / "libnvJitLink.so.13") << "not a library";
  fs::create_symlink(folder / "absent", folder / "libcublasLt.so.13");
  choose(folder);
  for (const char* soname : {"libnvJitLink.so.13", "libcublasLt.so.13"}) {
    EXPECT_THAT(opening(soname), blames_the_variable("cannot load"));
  }
}

TEST(Status, IsNotOutOfMemoryByItsName) {
  const SharedLibrary libc("libc.so.6", "the C library");
  const Function<Imitation()> function(libc, "getpid");
  const auto check = [&] { function.check(Imitation::Failure); };
  EXPECT_THAT(check, ThrowsMessage<Error>(HasSubstr("IMITATION_OUT_OF_MEMORY")));
  EXPECT_THAT(check, testing::Not(testing::Throws<OutOfMemory>()));
}

}  // namespace
}  // namespace tarry::nvidia
