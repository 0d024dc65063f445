#include "support/settings.h"

#include <cstdlib>
#include <filesystem>
#include <map>

#include <gmock/gmock.h>

#include "tarry/error.h"
#include "tests/scoped_variable.h"

namespace tarry::runtime {
namespace {

Settings with(const char* name, const char* value) {
  const test::ScopedVariable variable(name, value);
  return Settings::from_environment();
}

TEST(Settings, ComeFromTheEnvironment) {
  EXPECT_EQ(with("TARRY_NUM_THREADS", "3").threads, 3);
  EXPECT_FALSE(with("TARRY_DONATE", "0").donate);
  EXPECT_TRUE(with("TARRY_DONATE", "").donate);
  EXPECT_FALSE(with("TARRY_CUDA_GRAPHS", "0").cuda_graphs);
  EXPECT_EQ(with("TARRY_DEVICE", "cuda:3").device, Device::cuda(3));
}

TEST(Settings, TakeSwitchesAsPeopleWriteThem) {
  for (const char* on : {"1", "on", "True", "YES", " y", "true\r", "\"on\""}) {
    EXPECT_TRUE(with("TARRY_EXPLAIN", on).explain) << on;
    EXPECT_TRUE(with("TARRY_CACHE_SHARED", on).cache.shared) << on;
    EXPECT_TRUE(with("TARRY_CACHE", on).cache.enabled) << on;
  }
  for (const char* off : {"0", "OFF", "False", "no ", "'0'"}) {
    EXPECT_FALSE(with("TARRY_DONATE", off).donate) << off;
    EXPECT_FALSE(with("TARRY_CUDA_GRAPHS", off).cuda_graphs) << off;
    EXPECT_FALSE(with("TARRY_CACHE", off).cache.enabled) << off;
  }
  for (const char* mode : {"read-only", "READ_ONLY", "ReadOnly"})
    EXPECT_TRUE(with("TARRY_CACHE", mode).cache.read_only) << mode;
}

TEST(Settings, TakeDevicesAndNumbersAsPeopleWriteThem) {
  EXPECT_EQ(with("TARRY_DEVICE", "CPU").device, Device::cpu());
  EXPECT_FALSE(with("TARRY_DEVICE", "cpu").any_gpu);
  EXPECT_TRUE(with("TARRY_DEVICE", " CUDA ").any_gpu);
  EXPECT_FALSE(with("TARRY_DEVICE", "CUDA:0").any_gpu);
  EXPECT_EQ(with("TARRY_NUM_THREADS", " 3\r").threads, 3);
}

TEST(Settings, ThatAreBlankAreUnset) {
  for (const char* blank : {"", " ", "\"\""}) {
    EXPECT_EQ(with("TARRY_DEVICE", blank).device, std::nullopt);
    EXPECT_TRUE(with("TARRY_CACHE", blank).cache.enabled);
    EXPECT_EQ(with("TARRY_CACHE_SIZE", blank).cache.max_bytes, CacheSettings().max_bytes);
  }
}

TEST(Settings, TakeATildeForTheHomeFolder) {
  const char* home = std::getenv("HOME");
  if (home == nullptr) GTEST_SKIP() << "HOME is unset";
  const std::filesystem::path expected = std::filesystem::path(home) / "my cache";
  EXPECT_EQ(with("TARRY_CACHE_DIR", "~/my cache").cache.folder, expected);
  EXPECT_EQ(with("TARRY_CACHE_DIR", "\"~/my cache\"").cache.folder, expected);
  EXPECT_EQ(with("TARRY_CACHE_DIR", "/a/~/b").cache.folder, "/a/~/b");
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
                                                                  {"7b", 7},
                                                                  {" 2e9 ", 2'000'000'000}}) {
    EXPECT_EQ(with("TARRY_CACHE_SIZE", text.c_str()).cache.max_bytes, bytes) << text;
  }
  for (const char* text : {"-1", "G", "1X", "nan", "1,5G", "99999999T", "1i"})
    EXPECT_THROW(with("TARRY_CACHE_SIZE", text), Error) << text;
}

TEST(Settings, ThatMakeNoSenseAreNamed) {
  for (const auto& [name, value] :
       {std::pair("TARRY_NUM_THREADS", "0"), std::pair("TARRY_NUM_THREADS", "2x"),
        std::pair("TARRY_DONATE", "2"), std::pair("TARRY_DEVICE", "tpu"),
        std::pair("TARRY_CACHE", "maybe")}) {
    EXPECT_THAT([&] { with(name, value); },
                testing::ThrowsMessage<Error>(
                    testing::AllOf(testing::HasSubstr(name), testing::HasSubstr(value))));
  }
}

}  // namespace
}  // namespace tarry::runtime
