// Runs the example's executable under the simulated driver, as a user of a GPU does.

#include <filesystem>
#include <fstream>
#include <regex>
#include <vector>

#include <dlfcn.h>
#include <fmt/format.h>
#include <gmock/gmock.h>
#include <unistd.h>
#include <zlib.h>

#include "tests/command.h"

namespace tarry::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using testing::Not;

/// Has a folder with the first images of the real data set.
class Example : public testing::Test {
 protected:
  static constexpr int kImages = 256;

  void SetUp() override {
    fs::create_directories(folder_);
    for (const std::string part : {"train", "t10k"}) {
      copy_head(part + "-images-idx3-ubyte", 16 + kImages * 28 * 28);
      copy_head(part + "-labels-idx1-ubyte", 8 + kImages);
    }
  }
  void TearDown() override { fs::remove_all(folder_); }

  const fs::path& folder() const { return folder_; }

  Outcome train(const std::string& environment, int epochs = 1) const {
    return run_command(fmt::format("{} '" TRAIN_EXAMPLE "' --epochs {} --data '{}'", environment,
                                   epochs, folder_.string()));
  }

 private:
  void copy_head(const std::string& name, int bytes) const {
    gzFile in = gzopen(("/usr/share/datasets/fashion-mnist/" + name + ".gz").c_str(), "rb");
    std::string head(bytes, '\0');
    ASSERT_EQ(gzread(in, head.data(), bytes), bytes) << name;
    gzclose(in);
    head.replace(4, 4, {0, 0, kImages / 256, kImages % 256});
    std::ofstream(folder_ / name) << head;
  }

  fs::path folder_ = fs::temp_directory_path() / fmt::format("tarry-images-{}", getpid());
};

std::vector<double> losses_in(const std::string& output) {
  const std::regex loss("loss ([0-9.]+)");
  std::vector<double> losses;
  for (std::sregex_iterator match(output.begin(), output.end(), loss), end; match != end; ++match) {
    losses.push_back(std::stod((*match)[1]));
  }
  return losses;
}

TEST_F(Example, HasTheSameLossesOnTheGpu) {
  const std::vector<double> expected = losses_in(train("TARRY_DEVICE=cpu", 4).output);
  ASSERT_EQ(expected.size(), 4);
  EXPECT_LT(expected.back(), 0.8 * expected.front());
  for (const char* environment :
       {"TARRY_DEVICE=cuda:1", "TARRY_DEVICE=cuda TARRY_CUDA_GRAPHS=0 SIMULATED_GPU_SM=80"}) {
    const Outcome run = train(environment, 4);
    EXPECT_EQ(run.status, 0) << run.output;
    // They are printed with four decimals.
    EXPECT_THAT(losses_in(run.output), testing::Pointwise(testing::DoubleNear(1.5e-4), expected));
  }
}

TEST_F(Example, RunsOnTheCpuWhereThereIsNoGpu) {
  const Outcome run = train("TARRY_DEVICE= SIMULATED_GPU_COUNT=0");
  EXPECT_EQ(run.status, 0) << run.output;
  EXPECT_THAT(run.output, Not(HasSubstr("warning")));
}

TEST_F(Example, SaysWhyItPassesOverAGpu) {
  const Outcome run = train("TARRY_DEVICE= SIMULATED_GPU_SM=75");
  EXPECT_EQ(run.status, 0) << run.output;
  EXPECT_THAT(run.output,
              HasSubstr("running on the CPU, because cuda:0 is not available: it is an sm_75"));
}

TEST_F(Example, SaysThatADriverIsTooOld) {
  // Like an old driver, zlib loads and lacks entry points that Tarry needs.
  Dl_info zlib{};
  ASSERT_NE(dladdr(dlsym(RTLD_NEXT, "gzopen"), &zlib), 0);
  fs::create_symlink(zlib.dli_fname, folder() / "libcuda.so.1");
  const Outcome run = train("TARRY_DEVICE= TARRY_CUDA_LIBRARY_DIR=" + folder().string());
  EXPECT_EQ(run.status, 0) << run.output;
  EXPECT_THAT(run.output, HasSubstr("no GPU can be used: libcuda.so.1 is too old for CUDA 13"));
}

TEST_F(Example, RefusesAGpuThatWasAskedForAndIsNotThere) {
  const Outcome run = train("TARRY_DEVICE=cuda SIMULATED_GPU_COUNT=0");
  EXPECT_EQ(run.status, 1);
  EXPECT_THAT(run.output, HasSubstr("cuda:0 is not available: the driver shows 0 GPUs"));
}

}  // namespace
}  // namespace tarry::test
