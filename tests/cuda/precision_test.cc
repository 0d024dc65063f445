// Leave to use TensorFloat-32 reaches cuBLASLt. The real library may decline it, but the simulated
// one takes it, so here it shows in the results.

#include "tests/cuda/simulated.h"

namespace tarry::test {
namespace {

using testing::Each;

constexpr int64_t kSide = 256;
/// TensorFloat-32 rounds this to one.
constexpr double kNearOne = 1 + 1.0 / 4096;

using Tf32 = Simulated;

TEST_F(Tf32, ReachesTheLibraryWhileItIsAllowed) {
  const Tensor a = full({kSide, kSide}, kNearOne);
  const Tensor b = ones({kSide, kSide});
  start_counting();
  cuda::set_allow_tf32(true);
  const Tensor during = a.matmul(b);
  cuda::set_allow_tf32(false);
  EXPECT_THAT(floats(during), Each(kSide));
  EXPECT_THAT(floats(a.matmul(b)), Each(kSide * kNearOne));
}

TEST_F(Tf32, ReachesTheLibraryForTheGradientOfAMatmulUnderAGuard) {
  const Tensor a = full({kSide, kSide}, kNearOne);
  const Tensor b = ones({kSide, kSide}).requires_grad_();
  const Tensor upstream = ones({kSide, kSide});
  start_counting();
  const Tensor y = [&] {
    const MatmulPrecisionGuard guard(MatmulPrecision::High);
    return a.matmul(b);
  }();
  y.backward(upstream);
  EXPECT_THAT(floats(y), Each(kSide));
  EXPECT_THAT(floats(b.grad()), Each(kSide));
}

}  // namespace
}  // namespace tarry::test
