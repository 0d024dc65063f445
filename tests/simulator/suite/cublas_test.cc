#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <set>
#include <utility>

#include <cublasLt.h>

#include "graph/half_floats.h"
#include "tests/simulator/suite/gpu_fixture.h"

namespace simulator {
namespace {

using Floats = std::vector<float>;
using tarry::graph::BFloat16;
using tarry::graph::Float16;

/// Calls `use` with a zero of the host's type for a CUDA one.
auto with_element(cudaDataType type, const auto& use) {
  if (type == CUDA_R_16BF) return use(BFloat16(0));
  if (type == CUDA_R_16F) return use(Float16(0));
  return use(0.0F);
}

/// A batch of column-major matrices of small whole numbers, so that matmuls are exact.
struct Matrix {
  int rows = 0;
  int columns = 0;
  int leading = rows;
  int batch = 1;
  int64_t stride = 0;
  cudaDataType type = CUDA_R_32F;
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
    refuse_matmuls({});
    EXPECT_OK(cublasLtMatmulPreferenceDestroy(preference));
    EXPECT_OK(cublasLtMatmulDescDestroy(description));
    EXPECT_OK(cublasLtDestroy(handle));
    GpuFixture::TearDown();
  }

  Matrix place(Matrix matrix) {
    while (matrix.values.size() < matrix.at(matrix.batch - 1, matrix.rows, matrix.columns - 1)) {
      matrix.values.push_back(static_cast<float>((++filled * 7 % 11) - 5));
    }
    matrix.address = with_element(matrix.type, [&]<class T>(T) {
      return upload(std::vector<T>(matrix.values.begin(), matrix.values.end()));
    });
    EXPECT_OK(cublasLtMatrixLayoutCreate(&matrix.layout, matrix.type, matrix.rows, matrix.columns,
                                         matrix.leading));
    EXPECT_OK(cublasLtMatrixLayoutSetAttribute(matrix.layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
                                               &matrix.batch, sizeof matrix.batch));
    EXPECT_OK(cublasLtMatrixLayoutSetAttribute(matrix.layout,
                                               CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                                               &matrix.stride, sizeof matrix.stride));
    return matrix;
  }
  void place_all(cudaDataType operands, cudaDataType result, int m = 70, int n = 3, int k = 5) {
    a = place({.rows = m, .columns = k, .type = operands});
    b = place({.rows = k, .columns = n, .type = operands});
    c = place({.rows = m, .columns = n, .type = result});
    d = place({.rows = m, .columns = n, .type = result});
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
    bias = place({.rows = d.rows, .columns = 1, .type = d.type});
    describe(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
    describe(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias.address);
  }

  cublasStatus_t choose() {
    int count = 0;
    return cublasLtMatmulAlgoGetHeuristic(handle, description, a.layout, b.layout, c.layout,
                                          d.layout, preference, 1, &chosen, &count);
  }
  std::vector<cublasLtMatmulHeuristicResult_t> choose_up_to(int requested) const {
    std::vector<cublasLtMatmulHeuristicResult_t> results(requested);
    int count = 0;
    EXPECT_OK(cublasLtMatmulAlgoGetHeuristic(handle, description, a.layout, b.layout, c.layout,
                                             d.layout, preference, requested, results.data(),
                                             &count));
    results.resize(count);
    return results;
  }
  cublasStatus_t multiply(const float* scales) const {
    return cublasLtMatmul(handle, description, &scales[0], a.pointer(), a.layout, b.pointer(),
                          b.layout, &scales[1], c.pointer(), c.layout, d.pointer(), d.layout,
                          &chosen.algo, std::bit_cast<void*>(workspace), workspace_bytes, stream());
  }
  cublasStatus_t multiply() const { return multiply(alpha_beta.data()); }

  Floats result() const {
    return with_element(d.type, [&]<class T>(T zero) {
      std::vector<T> elements(d.values.size(), zero);
      cuMemcpyDtoHAsync(elements.data(), d.address, elements.size() * sizeof(T), stream());
      Floats values;
      for (const T element : elements) values.push_back(static_cast<double>(element));
      return values;
    });
  }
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
          const float exact = (alpha_beta[0] * sum) +
                              (alpha_beta[1] * c.values[c.at(index, i, j)]) +
                              (bias.values.empty() ? 0 : bias.values[i]);
          expected[d.at(index, i, j)] =
              with_element(d.type, [&]<class T>(T) { return static_cast<double>(T(exact)); });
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

TEST_F(Cublas, Tf32DropsBitsWhereTheLibraryUsesIt) {
  alpha_beta = {1, 0};
  a = place({.rows = 1, .columns = 1, .values = {1 + 0x3p-12F}});
  b = place({.rows = 1, .columns = 1, .values = {1}});
  c = d = place({1, 1});
  expect_right();
  describe(CUBLASLT_MATMUL_DESC_COMPUTE_TYPE, CUBLAS_COMPUTE_32F_FAST_TF32);
  EXPECT_OK(choose());
  EXPECT_OK(multiply());
  EXPECT_EQ(result(), Floats{1 + 0x1p-10F});
  EXPECT_TRUE(use_tf32(false));
  expect_right();
  use_tf32(true);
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
  expect_violation(Fault::kMatmulRule, "B is 1 of 6 x 3, but the matmul needs 1 of 5 x 3");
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
  expect_violation(Fault::kStreamRace, "a matmul of 70 x 3 x 5");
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

TEST_F(Cublas, TakesEachRowOfTheTableOfTypes) {
  for (const cudaDataType operands : {CUDA_R_16BF, CUDA_R_16F}) {
    for (const cudaDataType result : {operands, CUDA_R_32F}) {
      place_all(operands, result);
      add_bias();
      describe(CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE, int32_t{-1});
      expect_right();
      describe(CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE, result);
      d = c;
      expect_right();
    }
  }
}

TEST_F(Cublas, TypesOutsideTheTableAreCaught) {
  const auto expect_caught = [&](std::string_view words) {
    EXPECT_EQ(choose(), CUBLAS_STATUS_NOT_SUPPORTED);
    expect_violation(Fault::kMatmulRule, words);
  };
  for (const auto& [operands, result] :
       {std::pair(CUDA_R_32F, CUDA_R_16BF), std::pair(CUDA_R_16F, CUDA_R_16BF)}) {
    place_all(operands, result);
    expect_caught("does not take");
  }
  for (Matrix* odd : {&b, &c}) {
    place_all(CUDA_R_16BF, CUDA_R_16BF);
    *odd = place({odd->rows, odd->columns});
    expect_caught("does not take");
  }
  place_all(CUDA_R_16BF, CUDA_R_32F);
  add_bias();
  describe(CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE, CUDA_R_16BF);
  expect_caught("the bias is of type");
  describe(CUBLASLT_MATMUL_DESC_COMPUTE_TYPE, CUBLAS_COMPUTE_32F_FAST_TF32);
  expect_caught("does not take");
}

TEST_F(Cublas, SumsInFloat32AndRoundsOnce) {
  // Above 256, bfloat16 holds only even numbers, so each 1 would be lost to an earlier rounding.
  alpha_beta = {1, 0};
  place_all(CUDA_R_16BF, CUDA_R_16BF, 2, 2, 2);
  a = place({.rows = 2, .columns = 2, .type = CUDA_R_16BF, .values = {256, 256, 1, 1}});
  b = place({.rows = 2, .columns = 2, .type = CUDA_R_16BF, .values = {1, 1, 1, 1}});
  add_bias();
  describe(CUBLASLT_MATMUL_DESC_BIAS_POINTER, upload(std::vector{BFloat16(1), BFloat16(0)}));
  EXPECT_OK(choose());
  EXPECT_OK(multiply());
  EXPECT_EQ(result(), (Floats{258, 256, 258, 256}));
}

TEST_F(Cublas, SixteenBitMatricesNeedOnlyTheirElementsAligned) {
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, uint32_t{2});
  EXPECT_EQ(choose(), CUBLAS_STATUS_NOT_SUPPORTED);
  place_all(CUDA_R_16F, CUDA_R_16F, 7, 3, 5);
  const size_t bytes = 2 * a.values.size();
  const CUdeviceptr shifted = allocate(bytes + 2) + 2;
  EXPECT_OK(cuMemcpyDtoDAsync(shifted, a.address, bytes, stream()));
  a.address = shifted;
  expect_right();
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, uint32_t{4});
  EXPECT_OK(choose());
  EXPECT_EQ(multiply(), CUBLAS_STATUS_NOT_SUPPORTED);
  expect_violation(Fault::kMatmulRule, "aligned to 4 bytes");
}

TEST_F(Cublas, AnAlgorithmKeepsToItsTypes) {
  EXPECT_OK(choose());
  place_all(CUDA_R_16BF, CUDA_R_32F);
  EXPECT_EQ(multiply(), CUBLAS_STATUS_NOT_SUPPORTED);
  expect_violation(Fault::kMatmulRule, "of other types");
}

TEST_F(Cublas, TheHeuristicGivesSeveralAlgorithms) {
  const auto without_workspace = choose_up_to(2);
  ASSERT_EQ(without_workspace.size(), 2U);
  EXPECT_NE(std::memcmp(&without_workspace[0].algo, &without_workspace[1].algo, sizeof chosen.algo),
            0);

  workspace_bytes = 1 << 16;
  workspace = allocate(workspace_bytes);
  prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t{workspace_bytes});
  std::set<size_t> needs;
  for (const cublasLtMatmulHeuristicResult_t& candidate : choose_up_to(8)) {
    chosen = candidate;
    needs.insert(chosen.workspaceSize);
    d = place({70, 3});
    EXPECT_OK(multiply());
    EXPECT_EQ(result(), by_plain_loop());
  }
  EXPECT_EQ(needs.size(), 4U);
}

TEST_F(Cublas, AMatmulCanRefuseWhatTheHeuristicGave) {
  const auto accepted = [&] {
    std::vector<bool> answers;
    for (const cublasLtMatmulHeuristicResult_t& candidate : choose_up_to(4)) {
      chosen = candidate;
      const cublasStatus_t status = multiply();
      answers.push_back(status == CUBLAS_STATUS_SUCCESS);
      EXPECT_TRUE(answers.back() || status == CUBLAS_STATUS_NOT_SUPPORTED);
    }
    return answers;
  };
  refuse_matmuls({.first_algorithms = MatmulRefusals::kAll});
  EXPECT_EQ(accepted(), std::vector(4, false));
  EXPECT_EQ(counters().matmul_refusals, 4U);
  EXPECT_EQ(result(), d.values);
  refuse_matmuls({.first_algorithms = 2});
  EXPECT_EQ(accepted(), (std::vector{false, false, true, true}));
  refuse_matmuls({.epilogues = true});
  EXPECT_EQ(accepted(), std::vector(4, true));
  add_bias();
  EXPECT_EQ(accepted(), std::vector(4, false));
}

TEST_F(Cublas, RefusesABiasWhereAnExtentIsOne) {
  for (const auto& [m, n, k] : {std::array{1, 4, 4}, std::array{4, 1, 4}, std::array{4, 4, 1}}) {
    place_all(CUDA_R_32F, CUDA_R_32F, 4, 4, 4);
    add_bias();
    EXPECT_OK(choose());
    place_all(CUDA_R_32F, CUDA_R_32F, m, n, k);
    EXPECT_EQ(multiply(), CUBLAS_STATUS_NOT_SUPPORTED);
    EXPECT_OK(choose());
    EXPECT_EQ(chosen.state, CUBLAS_STATUS_NOT_SUPPORTED);
    describe(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_DEFAULT);
    bias = {};
    expect_right();
  }
}

TEST_F(Cublas, CountsMatmulsByTheirOperands) {
  for (const cudaDataType operands : {CUDA_R_16BF, CUDA_R_16BF, CUDA_R_16F}) {
    place_all(operands, CUDA_R_32F);
    expect_right();
  }
  EXPECT_EQ(counters().matmul_calls, (MatmulCounts{.bfloat16 = 2, .float16 = 1}));
  EXPECT_EQ(simulator_matmul_calls("bfloat16"), 2);
  EXPECT_EQ(simulator_matmul_runs("float16"), 1);
  EXPECT_EQ(simulator_matmul_runs("float32"), 0);
  EXPECT_EQ(simulator_matmul_runs("bf16"), -1);
  simulator_reset_counters();
  EXPECT_EQ(counters().matmul_runs, MatmulCounts{});
}

TEST_F(Cublas, ACaptureThatIsNeverLaunchedHasNoEffect) {
  const auto candidates = choose_up_to(2);
  refuse_matmuls({.first_algorithms = 1});
  a.address = 256;
  CUgraph graph = nullptr;
  EXPECT_OK(cuStreamBeginCapture(stream(), CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
  chosen = candidates[0];
  EXPECT_EQ(multiply(), CUBLAS_STATUS_NOT_SUPPORTED);
  chosen = candidates[1];
  EXPECT_OK(multiply());
  EXPECT_OK(cuStreamEndCapture(stream(), &graph));
  EXPECT_OK(cuGraphDestroy(graph));
  EXPECT_EQ(result(), d.values);
  EXPECT_EQ(counters().launches, 0U);
  EXPECT_EQ(counters().matmul_calls, MatmulCounts{.float32 = 1});
  EXPECT_EQ(counters().matmul_runs, MatmulCounts{});
}

TEST_F(Cublas, ANullPointerIsCaughtAtTheCall) {
  EXPECT_OK(choose());
  b.address = 0;
  EXPECT_EQ(multiply(), CUBLAS_STATUS_INVALID_VALUE);
  expect_violation(Fault::kMatmulRule, "B is null");
}

}  // namespace
}  // namespace simulator
