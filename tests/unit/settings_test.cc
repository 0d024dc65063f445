#include "support/settings.h"

#include <cstdlib>
#include <map>

#include <gmock/gmock.h>

#include "tarry/error.h"

namespace tarry::runtime {
namespace {

Settings with(const char* name, const char* value) {
  struct Restore {
    const char* name;
    std::string old;
    ~Restore() { setenv(name, old.c_str(), 1); }
  };
  const char* old = std::getenv(name);
  const Restore restore{.name = name, .old = old != nullptr ? old : ""};
  setenv(name, value, 1);
  return Settings::from_environment();
}

TEST(Settings, ComeFromTheEnvironment) {
  EXPECT_EQ(with("TARRY_NUM_THREADS", "3").threads, 3);
  EXPECT_FALSE(with("TARRY_DONATE", "0").donate);
  EXPECT_TRUE(with("TARRY_DONATE", "").donate);
  EXPECT_FALSE(with("TARRY_CUDA_GRAPHS", "0").cuda_graphs);
  EXPECT_EQ(with("TARRY_DEVICE", "cuda:3").device, Device::cuda(3));
}

TEST(Settings, GiveARankItsShareOfTheCores) {
  unsetenv("TARRY_NUM_THREADS");
  const int cores = with("LOCAL_WORLD_SIZE", "1").threads;
  EXPECT_EQ(with("LOCAL_WORLD_SIZE", "2").threads, std::max(cores / 2, 1));
  EXPECT_EQ(with("OMPI_COMM_WORLD_LOCAL_SIZE", "5000").threads, 1);
  EXPECT_EQ(with("OMPI_COMM_WORLD_LOCAL_RANK", "3").launch.local_rank, 3);
  EXPECT_EQ(with("LOCAL_RANK", "-1").launch.local_rank, 0);
}

TEST(Settings, TakeSizesAsPeopleWriteThem) {
  for (const auto& [text, bytes] : std::map<std::string, int64_t>{{"0", 0},
                                                                  {"4096", 4096},
                                                                  {"500M", 500'000'000},
                                                                  {"1.5 GB", 1'500'000'000},
                                                                  {"2kiB", 2048},
                                                                  {"7b", 7}}) {
    EXPECT_EQ(with("TARRY_CACHE_SIZE", text.c_str()).cache.max_bytes, bytes) << text;
  }
  for (const char* text : {"-1", "G", "1X", "nan", "1,5G", "99999999T", "1i"})
    EXPECT_THROW(with("TARRY_CACHE_SIZE", text), Error) << text;
}

TEST(Settings, ThatMakeNoSenseAreNamed) {
  for (const auto& [name, value] :
       {std::pair("TARRY_NUM_THREADS", "0"), std::pair("TARRY_NUM_THREADS", "2x"),
        std::pair("TARRY_DONATE", "no"), std::pair("TARRY_DEVICE", "tpu"),
        std::pair("TARRY_CACHE", "maybe")}) {
    EXPECT_THAT([&] { with(name, value); },
                testing::ThrowsMessage<Error>(
                    testing::AllOf(testing::HasSubstr(name), testing::HasSubstr(value))));
  }
}

}  // namespace
}  // namespace tarry::runtime
