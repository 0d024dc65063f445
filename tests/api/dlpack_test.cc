#include <dlpack/dlpack.h>
#include <gmock/gmock.h>

#include "lazy/files/dlpack_abi.h"
#include "tests/api/assertions.h"

namespace tarry::test {
namespace {

using lazy::dlpack::VersionedTensor;

TEST(DLPack, EachDtypeAndAnyStridesGoOutAndComeBack) {
  for (const Dtype dtype :
       {kBool, kUInt8, kInt8, kInt16, kInt32, kInt64, kFloat16, kBFloat16, kFloat32, kFloat64}) {
    const Tensor x = (arange(24) % 5).to(dtype).view({4, 6});
    for (const Tensor& view :
         {x, x.t().slice(0, 1, 6, 2), x[1][2], x[3].expand({2, 6}), x.slice(0, 0, 0)}) {
      const Tensor back = from_dlpack(to_dlpack(view));
      EXPECT_EQ(back.dtype(), dtype);
      EXPECT_EQ(back.device(), x.device());
      EXPECT_EQ(back.sizes(), view.sizes());
      EXPECT_EQ(back.to_vector<double>(), view.to_vector<double>());
    }
  }
}

TEST(DLPack, LentMemoryIsNeitherDonatedNorReused) {
  Tensor x = tensor({1.0, 2.0});
  DLManagedTensor* loan = to_dlpack(x);
  EXPECT_EQ(loan->dl_tensor.device.device_type, x.device().is_cuda() ? kDLCUDA : kDLCPU);
  EXPECT_TRUE(holds_list(x.add_(5), {6, 7}));
  x = tensor({8.0, 9.0});
  const int64_t lent = memory_allocated();
  const Tensor back = from_dlpack(loan);
  EXPECT_EQ(memory_allocated(), lent);
  EXPECT_TRUE(holds_list(back, {1, 2}));
}

TEST(DLPack, DataIsAlignedAndTheOffsetLeadsToTheFirstElement) {
  for (int count = 100; count < 108; ++count) {
    const Tensor x = arange(count).to(kFloat32);
    for (const auto& [start, offset] : {std::pair(0, 0), {3, 12}, {64, 0}, {65, 4}}) {
      DLManagedTensor* loan = to_dlpack(x.slice(0, start, count));
      EXPECT_EQ(reinterpret_cast<uintptr_t>(loan->dl_tensor.data) % 256, 0);
      EXPECT_EQ(loan->dl_tensor.byte_offset, offset);
      EXPECT_EQ(from_dlpack(loan)[0].item<int>(), start);
    }
  }
}

TEST(DLPack, TheVersionedFormIsLentReadOnlyAndComesBack) {
  const Tensor view = arange(6).view({2, 3}).t()[1];
  DLManagedTensorVersioned* loan = to_dlpack_versioned(view);
  const auto& fields = *reinterpret_cast<VersionedTensor*>(loan);
  EXPECT_EQ(fields.major_version, 1);
  EXPECT_EQ(fields.flags, 1);
  EXPECT_EQ(fields.dl_tensor.byte_offset, 8);
  EXPECT_THAT(from_dlpack_versioned(loan).to_vector<int>(), testing::ElementsAre(1, 4));
}

class Foreign : public testing::Test {
 protected:
  std::array<int16_t, 7> elements = {0, 1, 2, 3, 4, 5, 6};
  std::array<int64_t, 2> shape = {2, 3};
  std::array<int64_t, 2> strides = {3, -1};
  int deleted = 0;
  DLManagedTensor managed{
      .dl_tensor = {.data = elements.data(),
                    .device = {.device_type = kDLCPU},
                    .ndim = 2,
                    .dtype = {.code = kDLInt, .bits = 16, .lanes = 1},
                    .shape = shape.data(),
                    .strides = strides.data(),
                    .byte_offset = 6},
      .manager_ctx = &deleted,
      .deleter = [](DLManagedTensor* self) { ++*static_cast<int*>(self->manager_ctx); }};
};

TEST_F(Foreign, ComesInWithAnOffsetAndNegativeStrides) {
  EXPECT_THAT(from_dlpack(&managed).to_vector<int>(), testing::ElementsAre(3, 2, 1, 6, 5, 4));
  EXPECT_EQ(deleted, 1);
}

TEST_F(Foreign, HasAnyByteButZeroForTrue) {
  std::array<uint8_t, 6> bytes = {0, 1, 2, 128, 255, 0};
  managed.dl_tensor.data = bytes.data();
  managed.dl_tensor.dtype = {.code = 6, .bits = 8, .lanes = 1};
  managed.dl_tensor.strides = nullptr;
  managed.dl_tensor.byte_offset = 0;
  const Tensor flags = from_dlpack(&managed);
  EXPECT_EQ(flags.dtype(), kBool);
  EXPECT_THAT(flags.to_vector<int>(), testing::ElementsAre(0, 1, 1, 1, 1, 0));
  EXPECT_EQ(flags.sum().item<int64_t>(), 4);
}

TEST_F(Foreign, IsHeldToTheLimitsOfATensor) {
  shape = {int64_t{1} << 24, int64_t{1} << 25};
  EXPECT_REFUSED(from_dlpack(&managed), "from_dlpack", "more than 281474976710656");
  shape = {3, 3};
  strides = {int64_t{1} << 46, int64_t{1} << 46};
  EXPECT_REFUSED(from_dlpack(&managed), "from_dlpack", "more than 281474976710656");
  managed.dl_tensor.ndim = 9;
  EXPECT_REFUSED(from_dlpack(&managed), "from_dlpack", "0 to 8 axes");
}

TEST_F(Foreign, InTheVersionedFormIsDeletedWhateverItsVersion) {
  VersionedTensor versioned{
      .minor_version = 9,
      .manager_ctx = &deleted,
      .deleter = [](VersionedTensor* self) { ++*static_cast<int*>(self->manager_ctx); },
      .flags = VersionedTensor::kReadOnly,
      .dl_tensor = managed.dl_tensor};
  auto* source = reinterpret_cast<DLManagedTensorVersioned*>(&versioned);
  EXPECT_THAT(from_dlpack_versioned(source).add_(1).to_vector<int>(),
              testing::ElementsAre(4, 3, 2, 7, 6, 5));
  EXPECT_THAT(elements, testing::ElementsAre(0, 1, 2, 3, 4, 5, 6));
  EXPECT_EQ(deleted, 1);

  versioned.major_version = 2;
  EXPECT_REFUSED(from_dlpack_versioned(source), "from_dlpack", "expected DLPack 1.x, got 2.9");
  EXPECT_EQ(deleted, 2);
  EXPECT_REFUSED(from_dlpack_versioned(nullptr), "from_dlpack", "null");
}

TEST_F(Foreign, StaysItsOwnersIfItIsRefused) {
  managed.dl_tensor.dtype.code = kDLUInt;
  EXPECT_REFUSED(from_dlpack(&managed), "from_dlpack", "16 bits");
  managed.dl_tensor.dtype.code = kDLInt;
  shape[0] = -2;
  EXPECT_REFUSED(from_dlpack(&managed), "from_dlpack", "negative");
  shape[0] = 2;
  managed.dl_tensor.device.device_type = kDLMetal;
  EXPECT_REFUSED(from_dlpack(&managed), "from_dlpack", "device type");
  EXPECT_REFUSED(from_dlpack(nullptr), "from_dlpack", "null");
  EXPECT_EQ(deleted, 0);
}

}  // namespace
}  // namespace tarry::test
