#include "tarry/device.h"

#include <gmock/gmock.h>

#include "tarry/tarry.h"

namespace tarry {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(Device, IsNamedAsInPyTorch) {
  EXPECT_EQ(Device("cpu"), Device::cpu());
  EXPECT_EQ(Device("cuda").str(), "cuda:0");
  EXPECT_EQ(Device("cuda:12").index(), 12);
  for (const char* name : {"CPU", "cpu:0", " Cpu\n"})
    EXPECT_EQ(Device(name), Device::cpu()) << name;
  for (const char* name : {"CUDA:1", "gpu:1", "cuda: 1 "})
    EXPECT_EQ(Device(name), Device::cuda(1)) << name;
  for (const char* name :
       {"", " ", "tpu", "cuda:", "cuda:-1", "cuda:1x", "cuda:0,1", "cuda:99999999999", "cpu:1"}) {
    EXPECT_THAT([&] { return Device(name); },
                ThrowsMessage<Error>(HasSubstr(std::string("got '") + name + "'")));
  }
}

TEST(Device, AskingForCudaWithoutItSaysWhatIsMissing) {
  if (cuda::device_count() > 0) GTEST_SKIP() << "this machine has a GPU";
  EXPECT_FALSE(cuda::is_available());
  const Tensor x = tensor({1.0});
  EXPECT_THAT(
      [&] { x.to("cuda"); },
      ThrowsMessage<Error>(testing::ContainsRegex("^cuda:0 is not available: .*(driver|Toolkit)")));
  EXPECT_THROW(DeviceGuard("cuda"), Error);
  EXPECT_EQ((x + ones({1})).item<float>(), 2);
}

}  // namespace
}  // namespace tarry
