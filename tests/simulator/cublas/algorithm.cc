#include "tests/simulator/cublas/algorithm.h"

#include <algorithm>
#include <bit>

#include "tests/simulator/violation_error.h"

namespace simulator::cublas {
namespace {

/// Marks an algorithm as one that the heuristic made.
constexpr uint64_t kSeal = 0xA160'0000'0000'0000 | CUBLAS_VERSION;
constexpr uint32_t kWidestAccess = 16;
constexpr uint32_t kWorkspaceAlignment = 256;
/// How many partial sums each algorithm keeps in its workspace for an element of D.
constexpr std::array<uint64_t, 4> kPartialSums = {1, 4, 2, 0};

/// The widest access that a distance in bytes allows.
uint32_t access_width(uint64_t bytes) { return 1U << std::countr_zero(bytes | kWidestAccess); }

uint32_t stride_alignment(const Layout& layout) {
  const int64_t strides = layout.leading | (layout.batch > 1 ? layout.batch_stride : 0);
  return access_width(layout.element_bytes() * strides);
}

uint32_t transforms_of(const Problem& problem) {
  return (problem.transposes(kA) ? 1 : 0) | (problem.transposes(kB) ? 2 : 0);
}

void check_pointer(std::string_view name, uint64_t address, uint32_t alignment) {
  if (address % alignment == 0) return;
  violate(Fault::kMatmulRule, CUDA_ERROR_NOT_SUPPORTED,
          "{} is at {:#x}, but the algorithm needs it aligned to {} bytes", name, address,
          alignment);
}

}  // namespace

std::vector<Algorithm> Algorithm::choose(const Problem& problem, const Preference& preference) {
  Algorithm next;
  next.seal_ = kSeal;
  next.pointer_alignments_ = preference.alignments;
  for (const Matrix matrix : kMatrices) {
    const Layout& layout = problem.layouts[matrix];
    if (preference.alignments[matrix] < layout.element_bytes()) return {};
    next.stride_alignments_[matrix] =
        std::min(preference.alignments[matrix], stride_alignment(layout));
  }
  // There is no preference for the bias: the heuristic goes by the pointer that it sees.
  next.bias_alignment_ = std::max<uint32_t>(access_width(problem.description.bias),
                                            problem.bias_layout().element_bytes());
  next.epilogue_ = problem.description.epilogue;
  next.compute_type_ = problem.description.compute_type;
  next.transforms_ = transforms_of(problem);
  next.operand_type_ = problem.layouts[kA].type;
  next.result_type_ = problem.layouts[kD].type;

  std::vector<Algorithm> algorithms;
  for (const uint64_t partial_sums : kPartialSums) {
    next.workspace_bytes_ = std::min(preference.max_workspace_bytes,
                                     partial_sums * sizeof(float) * problem.m() * problem.n());
    algorithms.push_back(next);
    ++next.rank_;
  }
  return algorithms;
}

Algorithm Algorithm::unpack(const cublasLtMatmulAlgo_t& packed) {
  const auto algorithm = std::bit_cast<Algorithm>(packed);
  if (algorithm.seal_ != kSeal) {
    violate(Fault::kMatmulRule, "the algorithm did not come from this library's heuristic");
  }
  return algorithm;
}

cublasLtMatmulAlgo_t Algorithm::pack() const { return std::bit_cast<cublasLtMatmulAlgo_t>(*this); }

void Algorithm::check(const Problem& problem, const Operands& operands) const {
  const Description& description = problem.description;
  if (description.epilogue != epilogue_ || description.compute_type != compute_type_ ||
      transforms_of(problem) != transforms_) {
    violate(Fault::kMatmulRule, CUDA_ERROR_NOT_SUPPORTED,
            "the algorithm was chosen for another epilogue, compute type or transposition");
  }
  if (problem.layouts[kA].type != operand_type_ || problem.layouts[kD].type != result_type_) {
    violate(Fault::kMatmulRule, CUDA_ERROR_NOT_SUPPORTED,
            "the algorithm was chosen for matrices of other types");
  }
  for (const Matrix matrix : kMatrices) {
    check_pointer(std::string(1, letter(matrix)), operands.addresses[matrix],
                  pointer_alignments_[matrix]);
    if (stride_alignment(problem.layouts[matrix]) < stride_alignments_[matrix]) {
      violate(Fault::kMatmulRule, CUDA_ERROR_NOT_SUPPORTED,
              "the algorithm needs the strides of {} to be multiples of {} bytes", letter(matrix),
              stride_alignments_[matrix]);
    }
  }
  if (description.has_bias()) check_pointer("the bias", description.bias, bias_alignment_);
  check_pointer("the workspace", operands.workspace, kWorkspaceAlignment);
  if (operands.workspace_bytes < workspace_bytes_) {
    violate(Fault::kMatmulRule, "the workspace has {} bytes, but the algorithm needs {}",
            operands.workspace_bytes, workspace_bytes_);
  }
}

}  // namespace simulator::cublas
