#include <array>
#include <bit>
#include <cmath>

#include <cublasLt.h>

#include "tests/simulator/suite/gpu_fixture.h"

namespace simulator {
namespace {

using Floats = std::vector<float>;

/// A batch of column-major matrices of small whole numbers, so that products are exact.
struct Matrix {
  int rows = 0;
  int columns = 0;
  int leading = rows;
  int batch = 1;
  int64_t stride = 0;
  Floats values;
  CUdeviceptr address = 0;
  cublasLtMatrixLayout_t layout = nullptr;

  size_t at(int index, int row, int column) const {
    return (index * stride) + (int64_t{column} * leading) + row;
  }
  void* pointer() const { return std::bit_cast<void*>(address); }
};

class Cublas : public GpuFixture {
 public:
  void SetUp() override {
    GpuFixture::SetUp();
    EXPECT_OK(cublasLtCreate(&handle));
    EXPECT_OK(cublasLtMatmulDescCreate(&description, CUBLAS_COMPUTE_32F, CUDA_R_32F));
    EXPECT_OK(cublasLtMatmulPreferenceCreate(&preference));
    a = place({70, 5});
    b = place({5, 3});
    c = place({70, 3});
    d = place({70, 3});
  }
  void TearDown() override {
    EXPECT_OK(cublasLtMatmulPreferenceDestroy(preference));
    EXPECT_OK(cublasLtMatmulDescDestroy(description));
    EXPECT_OK(cublasLtDestroy(handle));
    GpuFixture::TearDown();
  }

  Matrix place(Matrix matrix) {
    while (matrix.values.size() < matrix.at(matrix.batch - 1, matrix.rows, matrix.columns - 1)) {
      matrix.values.push_back(static_cast<float>((++filled * 7 % 11) - 5));
    }
    matrix.address = upload(matrix.values);
    EXPECT_OK(cublasLtMatrixLayoutCreate(&matrix.layout, CUDA_R_32F, matrix.rows, matrix.columns,
                                         matrix.leading));
    EXPECT_OK(cublasLtMatrixLayoutSetAttribute(matrix.layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
                                               &matrix.batch, sizeof matrix.batch));
    EXPECT_OK(cublasLtMatrixLayoutSetAttribute(matrix.layout,
                                               CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                                               &matrix.stride, sizeof matrix.stride));
    return matrix;
  }
  template <class T>
  void describe(cublasLtMatmulDescAttributes_t attribute, T value) const {
    EXPECT_OK(cublasLtMatmulDescSetAttribute(description, attribute, &value, sizeof value));
  }
  template <class T>
  void prefer(cublasLtMatmulPreferenceAttributes_t attribute, T value) const {
    EXPECT_OK(cublasLtMatmulPreferenceSetAttribute(preference, attribute, &value, sizeof value));
  }
  void add_bias() {
    bias = place({d.rows, 1});
    describe(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
    describe(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias.address);
  }

  cublasStatus_t choose() {
    int count = 0;
    return cublasLtMatmulAlgoGetHeuristic(handle, description, a.layout, b.layout, c.layout,
                                          d.layout, preference, 1, &chosen, &count);
  }
  cublasStatus_t multiply(const float* scales) const {
    return cublasLtMatmul(handle, description, &scales[0], a.pointer(), a.layout, b.pointer(),
                          b.layout, &scales[1], c.pointer(), c.layout, d.pointer(), d.layout,
                          &chosen.algo, std::bit_cast<void*>(workspace), workspace_bytes, stream());
  }
  cublasStatus_t multiply() const { return multiply(alpha_beta.data()); }

  Floats result() const { return download<float>(d.address, d.values.size()); }
  Floats by_plain_loop(bool transposes_a = false, bool transposes_b = false) const {
    Floats expected = d.values;
    for (int index = 0; index < d.batch; ++index) {
      for (int i = 0; i < d.rows; ++i) {
        for (int j = 0; j < d.columns; ++j) {
          float sum = 0;
          for (int k = 0; k < (transposes_a ? a.rows : a.columns); ++k) {
            sum += a.values[transposes_a ? a.at(index, k, i) : a.at(index, i, k)] *
                   b.values[transposes_b ? b.at(index, j, k) : b.at(index, k, j)];
          }
          expected[d.at(index, i, j)] = (alpha_beta[0] * sum) +
                                        (alpha_beta[1] * c.values[c.at(index, i, j)]) +
                                        (bias.values.empty() ? 0 : bias.values[i]);
        }
      }
    }
    return expected;
  }
  void expect_right(bool transposes_a = false, bool transposes_b = false) {
    EXPECT_OK(choose());
    EXPECT_OK(multiply());
    EXPECT_EQ(result(), by_plain_loop(transposes_a, transposes_b));
  }

  cublasLtHandle_t handle = nullptr;
  cublasLtMatmulDesc_t description = nullptr;
  cublasLtMatmulPreference_t preference = nullptr;
  cublasLtMatmulHeuristicResult_t chosen{};
  Matrix a, b, c, d, bias;
  std::array<float, 2> alpha_beta = {2, 3};
  CUdeviceptr workspace = 0;
  size_t workspace_bytes = 0;
  int filled = 0;
};

TEST_F(Cublas, TransposesAndLeadingDimensions) {
  for (const bool transposes_a : {false, true}) {
    for (const bool transposes_b : {false, true}) {
      describe(CUBLASLT_MATMUL_DESC_TRANSA, transposes_a ? CUBLAS_OP_T : CUBLAS_OP_N);
      describe(CUBLASLT_MATMUL_DESC_TRANSB, transposes_b ? CUBLAS_OP_T : CUBLAS_OP_N);
      a = place(transposes_a ? Matrix{5, 70, 9} : Matrix{70, 5, 71});
      b = place(transposes_b ? Matrix{3, 5, 4} : Matrix{5, 3, 8});
      d = place({70, 3, 75});
      expect_right(transposes_a, transposes_b);
    }
  }
}

TEST_F(Cublas, BatchesWithASharedOperandAndABias) {
  a = place({4, 5, 4, 3, 0});
  b = place({5, 2, 5, 3, 11});
  c = place({4, 2, 4, 3, 8});
  d = place({4, 2, 12, 3, 4});
  add_bias();
  expect_right();
}

TEST_F(Cublas, AccumulatesInPlace) {
  d = c;
  expect_right();
}

TEST_F(Cublas, DoesNotReadCWhenBetaIsZero) {
  alpha_beta[1] = 0;
  c.address = allocate(4);
  expect_right();
}

TEST_F(Cublas, Tf32DropsBits) {
  alpha_beta = {1, 0};
  a = place({.rows = 1, .columns = 1, .values = {1 + 0x3p-12F}});
  b = place({.rows = 1, .columns = 1, .values = {1}});
  c = d = place({1, 1});
  expect_right();
  describe(CUBLASLT_MATMUL_DESC_COMPUTE_TYPE, CUBLAS_COMPUTE_32F_FAST_TF32);
  EXPECT_OK(choose());
  EXPECT_OK(multiply());
  EXPECT_EQ(result(), Floats{1 + 0x1p-10F});
}

TEST_F(Cublas, AReplayReadsScalesFromTheDevice) {
  describe(CUBLASLT_MATMUL_DESC_POINTER_MODE, CUBLASLT_POINTER_MODE_DEVICE);
  const CUdeviceptr scales = allocate(sizeof alpha_beta);
  EXPECT_OK(choose());
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  EXPECT_OK(cuStreamBeginCapture(stream(), CU_STREAM_CAPTURE_MODE_GLOBAL));
  EXPECT_OK(multiply(std::bit_cast<const float*>(scales)));
  EXPECT_OK(cuStreamEndCapture(stream(), &graph));
  EXPECT_OK(cuGraphInstantiateWithFlags(&executable, graph, 0));
  for (const float alpha : {4.0F, 5.0F}) {
    alpha_beta[0] = alpha;
    EXPECT_OK(cuMemcpyHtoDAsync(scales, alpha_beta.data(), sizeof alpha_beta, stream()));
    EXPECT_OK(cuGraphLaunch(executable, stream()));
    EXPECT_EQ(result(), by_plain_loop());
  }
  multiply();
  expect_violation(Fault::kMatmulRule, "the pointer mode is device");
}

TEST_F(Cublas, NeedsAndSpoilsItsWorkspace) {
  prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t{256});
  EXPECT_OK(choose());
  EXPECT_EQ(multiply(), CUBLAS_STATUS_INVALID_VALUE);
  expect_violation(Fault::kMatmulRule, "the algorithm needs 256");

  workspace = upload(Floats(64));
  workspace_bytes = chosen.workspaceSize;
  EXPECT_OK(multiply());
  EXPECT_TRUE(std::isnan(download<float>(workspace, 1)[0]));
  workspace = a.address;
  EXPECT_OK(multiply());
  expect_violation(Fault::kMatmulRule, "the workspace overlaps");
}

TEST_F(Cublas, AssumesAlignmentUnlessTold) {
  const size_t bytes = sizeof(float) * a.values.size();
  a.address = allocate(bytes + sizeof(float)) + sizeof(float);
  EXPECT_OK(cuMemcpyHtoDAsync(a.address, a.values.data(), bytes, stream()));
  EXPECT_OK(cuStreamSynchronize(stream()));
  EXPECT_OK(choose());
  EXPECT_EQ(multiply(), CUBLAS_STATUS_NOT_SUPPORTED);
  expect_violation(Fault::kMatmulRule, "aligned to 256 bytes");
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, uint32_t{4});
  expect_right();
}

TEST_F(Cublas, AnAlgorithmKeepsToWhatItWasChosenFor) {
  a = place({70, 5, 72});
  add_bias();
  EXPECT_OK(choose());
  describe(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias.address + 4);
  multiply();
  expect_violation(Fault::kMatmulRule, "the bias is at");
  a = place({70, 5, 71});
  multiply();
  expect_violation(Fault::kMatmulRule, "the strides of A");
  chosen = {};
  multiply();
  expect_violation(Fault::kMatmulRule, "did not come from");
}

TEST_F(Cublas, BadLayoutsAreCaught) {
  b = place({5, 3, 4});
  EXPECT_EQ(choose(), CUBLAS_STATUS_INVALID_VALUE);
  expect_violation(Fault::kMatmulRule, "leading dimension of 4");
  b = place({6, 3});
  choose();
  expect_violation(Fault::kMatmulRule, "B is 1 of 6 x 3, but the product needs 1 of 5 x 3");
  a = b = c = d = place({2, 2, 2, 2, 0});
  choose();
  expect_violation(Fault::kMatmulRule, "D's batch overlap");
  const int64_t too_wide = CUBLAS_OP_T;
  cublasLtMatmulDescSetAttribute(description, CUBLASLT_MATMUL_DESC_TRANSA, &too_wide, 8);
  expect_violation(Fault::kMatmulRule, "takes 4 bytes");
}

TEST_F(Cublas, BadOperandsAreCaught) {
  EXPECT_OK(choose());
  d.address = a.address;
  EXPECT_OK(multiply());
  expect_violation(Fault::kMatmulRule, "D overlaps");
  d.address = b.address;
  EXPECT_OK(multiply());
  expect_violation(Fault::kOutOfBounds);
}

TEST_F(Cublas, RacesLikeAKernel) {
  EXPECT_OK(cuStreamSynchronize(stream()));
  EXPECT_OK(choose());
  EXPECT_OK(multiply());
  EXPECT_OK(cuMemsetD32Async(b.address, 0, 1, new_stream()));
  expect_violation(Fault::kStreamRace, "a matrix product of 70 x 3 x 5");
}

TEST_F(Cublas, TheHeuristicCanRefuseEpilogues) {
  refuse_epilogues(true);
  EXPECT_OK(choose());
  EXPECT_OK(chosen.state);
  add_bias();
  EXPECT_OK(choose());
  EXPECT_EQ(chosen.state, CUBLAS_STATUS_NOT_SUPPORTED);
  refuse_epilogues(false);
}

}  // namespace
}  // namespace simulator
