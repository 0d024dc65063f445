// Matmuls of floats.

#include "graph/matrix_layout.h"
#include "graph/rounded_call.h"
#include "runtime/cpu/gemm/gemm.h"
#include "runtime/cpu/thunk.h"

namespace tarry::runtime::cpu {
namespace {

using graph::Layout;

/// Its lines are its rows, or its columns if it `is_transposed`.
std::optional<Matrices> matrices_of(const graph::Call::Buffer& buffer, bool is_transposed) {
  const size_t rank = buffer.layout.rank() - 2;
  const Layout layout = is_transposed ? buffer.layout.transposed(rank, rank + 1) : buffer.layout;
  const std::optional<graph::MatrixLayout> matrix = graph::as_matrix(layout);
  if (!matrix) return std::nullopt;
  const Layout batch{.sizes = std::span(layout.sizes.begin(), rank),
                     .strides = std::span(layout.strides.begin(), rank)};
  return Matrices{.stored = buffer.dtype,
                  .batch = batch.coalesced(),
                  .runs = {.sizes = layout.sizes[rank + (matrix->transposed ? 1 : 0)],
                           .strides = matrix->leading},
                  .along_depth = !matrix->transposed};
}

/// In an outer product, an operand's consecutive lines are one run, and not many of one element.
void join_runs(Matrices& operand) {
  if (!operand.along_depth || operand.runs.strides[0] != 1) return;
  operand.along_depth = false;
  operand.runs = {.sizes = 1, .strides = operand.runs.sizes[0]};
}

/// A result of one dense column is as well one row, which has no idle lanes.
void turn_column(Contraction& c) {
  if (c.columns > 1 || c.lhs.along_depth || c.has_bias || c.result.runs.strides[0] != 1) return;
  c.swap_operands();
  std::swap(c.rows, c.columns);
  c.result.runs = {.sizes = 1, .strides = c.columns};
}

std::optional<Contraction> contraction_of(const graph::Call& call) {
  const std::optional<Matrices> lhs = matrices_of(call.operands[0], /*is_transposed=*/false);
  const std::optional<Matrices> rhs = matrices_of(call.operands[1], /*is_transposed=*/true);
  const std::optional<Matrices> result = matrices_of(call.results[0], /*is_transposed=*/false);
  const bool has_bias = call.operands.size() > 2;
  if (!lhs || !rhs || !result || !result->along_depth || !graph::is_float(lhs->stored) ||
      (has_bias && !call.operands[2].layout.is_contiguous()))
    return std::nullopt;
  const graph::Call computed = graph::as_computed(call);
  Contraction contraction{.lhs = *lhs,
                          .rhs = *rhs,
                          .result = *result,
                          .rows = result->runs.sizes[0],
                          .columns = call.results[0].layout.sizes.back(),
                          .depth = call.operands[0].layout.sizes.back(),
                          .operand_dtype = computed.operands[0].dtype,
                          .result_dtype = computed.results[0].dtype,
                          .accumulates = call.results[0].is_tied,
                          .has_bias = has_bias};
  if (contraction.depth == 1) join_runs(contraction.rhs);
  turn_column(contraction);
  return contraction;
}

class Matmul final : public Thunk {
 public:
  Matmul(const Contraction& contraction, ThunkContext& context)
      : cost_(cost_of(contraction)),
        plan_(plan_gemm(context.microkernels, contraction, context.threads)) {}

  int64_t workspace_bytes() const override { return plan_->workspace_bytes(); }
  int64_t cost() const override { return cost_; }
  void run(Addresses tensors, std::byte* workspace, ThreadPool& pool) const override {
    plan_->run(Tensors::of(tensors), workspace, pool);
  }

 private:
  int64_t cost_;
  std::unique_ptr<Plan> plan_;
};

bool accepts(const Target&, const graph::Call& call) { return contraction_of(call).has_value(); }

std::unique_ptr<Thunk> prepare(const graph::Call& call, ThunkContext& context) {
  return std::make_unique<Matmul>(*contraction_of(call), context);
}

}  // namespace

extern const ThunkKind kMatmul = {"matmul", accepts, prepare};

}  // namespace tarry::runtime::cpu
