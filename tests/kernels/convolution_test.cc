// Convolutions through the public interface.

#include <gtest/gtest.h>
#include <tarry/tarry.h>

#include "tests/oracle/exact_convolution.h"

namespace tarry::test {
namespace {

using graph::Convolution;

class ExactConvolutions : public testing::TestWithParam<Dtype> {
 protected:
  /// Checks the result, and the gradients of the input and the weight.
  void expect_exact(Convolution form, bool transposed) {
    const oracle::ConvolutionOperands operands = random_.operands(form);
    std::array<Tensor, 3> parts;
    for (const auto part : oracle::kConvolutionParts)
      parts[part] = tensor(operands[part], form.sizes[part]).to(GetParam()).requires_grad_();
    const auto& [image, weight, output] = parts;

    std::array<Tensor, 3> computed;
    if (transposed) {
      Dims extra = form.stride;
      for (size_t axis = 0; axis < form.rank(); ++axis) {
        extra[axis] =
            (image.size(axis + 2) + 2 * form.padding[axis] - form.reach(axis)) % form.stride[axis];
      }
      const Tensor result = conv_transpose(output, weight, {},
                                           {.stride = form.stride,
                                            .padding = form.padding,
                                            .output_padding = extra,
                                            .dilation = form.dilation,
                                            .groups = form.groups});
      result.backward(image.detach());
      computed = {result, weight.grad(), output.grad()};
    } else {
      const Tensor result = conv(image, weight, {},
                                 {.stride = form.stride,
                                  .padding = form.padding,
                                  .dilation = form.dilation,
                                  .groups = form.groups});
      result.backward(output.detach());
      computed = {image.grad(), weight.grad(), result};
    }
    for (Tensor& each : computed) each = each.detach().to(kFloat64);
    mark_step();
    for (const auto part : oracle::kConvolutionParts) {
      form.computed = part;
      EXPECT_TRUE(computed[part].to_vector<double>() == oracle::by_definition(form, operands))
          << oracle::describe(form) << (transposed ? ", transposed" : "");
    }
  }

  oracle::RandomConvolutions random_;
};

TEST_P(ExactConvolutions, OfAnyShape) {
  constexpr int64_t kMaxTerms = 5000;
  for (int64_t i = 0; i < oracle::RandomConvolutions::count(12); ++i)
    expect_exact(random_.form(1 + i % 3, kMaxTerms), /*transposed=*/i % 2 == 1);
}

TEST_P(ExactConvolutions, OfFewerFramesThanTaps) {
  const oracle::WindowAxis frames{.image = 5, .taps = 7, .stride = 2, .padding = 3};
  const oracle::WindowAxis side{.image = 3, .taps = 2};
  expect_exact(oracle::convolution_of(1, 1, 3, 2, {frames, side, side}), /*transposed=*/false);
}

INSTANTIATE_TEST_SUITE_P(, ExactConvolutions, testing::Values(kFloat32, kFloat64),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace tarry::test
