// A matmul for each group of rows. Only a run knows the groups' sizes, so matmuls are planned for a
// ladder of sizes, and each group takes the next one that is large enough.

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <map>

#include "graph/attributes.h"
#include "runtime/cpu/thunk.h"
#include "runtime/cpu/workspace.h"

namespace tarry::runtime::cpu {

extern const ThunkKind kMatmul;

namespace {

using graph::Call;
using graph::Layout;
using graph::Span;

enum Tensor : uint8_t { kLhs, kRhs, kEnds, kResult };

/// A longer group is taken in chunks.
constexpr int64_t kMostRows = 1024;

/// Eight sizes to each doubling.
int64_t planned_size(int64_t rows) {
  constexpr int64_t kLeastStep = 4;
  return rounded_up(rows, std::max<int64_t>(std::bit_floor<uint64_t>(rows) / 8, kLeastStep));
}

bool sums_rows(const Call& call) { return call.operands[kRhs].layout.rank() == 2; }

int64_t row_bytes(const Call::Buffer& matrix) {
  return matrix.layout.sizes.back() * graph::info(matrix.dtype).bytes;
}

/// What a group of so many rows takes.
Call matmul_of(const Call& grouped, int64_t rows) {
  Call call{
      .name = std::string(graph::info(graph::Op::Matmul).name),
      .attributes = graph::to_named(graph::Precision::of(grouped.operands[kLhs].dtype, false)),
      .operands = {grouped.operands[kLhs], grouped.operands[kRhs]},
      .results = grouped.results};
  Layout& lhs = call.operands[kLhs].layout;
  Layout& rhs = call.operands[kRhs].layout;
  lhs = Layout::dense({rows, lhs.sizes[1]});
  if (sums_rows(grouped)) {
    lhs = lhs.transposed(0, 1);
    rhs = Layout::dense({rows, rhs.sizes[1]});
  } else {
    rhs = {.sizes = graph::with_erased(rhs.sizes, 0),
           .strides = graph::with_erased(rhs.strides, 0)};
  }
  call.results[0].layout = Layout::dense({lhs.sizes[0], rhs.sizes[1]});
  return call;
}

class GroupedMatmul final : public Thunk {
 public:
  GroupedMatmul(const Call& call, ThunkContext& context)
      : sums_rows_(sums_rows(call)),
        rows_(call.operands[kLhs].layout.sizes[0]),
        groups_(call.operands[kEnds].layout.sizes[0]),
        lhs_row_(row_bytes(call.operands[kLhs])),
        other_row_(row_bytes(sums_rows_ ? call.operands[kRhs] : call.results[0])),
        threads_(context.threads) {
    const Call::Buffer& matrices = sums_rows_ ? call.results[0] : call.operands[kRhs];
    matrix_step_ = matrices.layout.strides[0] * graph::info(matrices.dtype).bytes;

    int64_t plans_bytes = 0;
    const auto plan = [&](int64_t rows, bool adds) {
      Call matmul = matmul_of(call, rows);
      matmul.results[0].is_tied = adds;
      std::unique_ptr<Thunk> thunk = kMatmul.prepare(matmul, context);
      plans_bytes = std::max(plans_bytes, thunk->workspace_bytes());
      return thunk;
    };
    int64_t size = 0;
    while (size < std::min(rows_, kMostRows)) {
      size = planned_size(size + 1);
      ladder_[size] = plan(size, /*adds=*/false);
    }
    if (sums_rows_ && rows_ > kMostRows) add_chunk_ = plan(kMostRows, /*adds=*/true);
    workspace_.add(plans_bytes);
    staged_lhs_ = workspace_.add(size * lhs_row_);
    staged_other_ = workspace_.add(size * other_row_);
  }

  int64_t workspace_bytes() const override { return workspace_.bytes(); }
  int64_t cost() const override {
    return std::max(groups_, count_of(rows_, kMostRows)) * ladder_.rbegin()->second->cost();
  }

  void run(Addresses tensors, std::byte* workspace, ThreadPool& pool) const override {
    const Run run{tensors, workspace, pool};
    const auto* const ends = reinterpret_cast<const int32_t*>(tensors[kEnds]);
    Span rows;
    for (int64_t group = 0; group < groups_; ++group) {
      rows = {rows.end, std::clamp<int64_t>(ends[group], rows.end, rows_)};
      std::byte* const matrix = tensors[sums_rows_ ? kResult : kRhs] + group * matrix_step_;
      if (sums_rows_) {
        sum_products(run, rows, matrix);
        continue;
      }
      for (int64_t top = rows.begin; top < rows.end; top += kMostRows)
        multiply(run, {top, std::min(top + kMostRows, rows.end)}, matrix);
    }
    if (!sums_rows_)
      std::memset(tensors[kResult] + rows.end * other_row_, 0, (rows_ - rows.end) * other_row_);
  }

 private:
  struct Run {
    Addresses tensors;
    std::byte* workspace;
    ThreadPool& pool;

    void operator()(const Thunk& matmul, std::byte* lhs, std::byte* rhs, std::byte* result) const {
      matmul.run(std::array{lhs, rhs, result}, workspace, pool);
    }
  };

  /// Copies some rows to the workspace, with zeros after them.
  std::byte* stage(const Run& run, Tensor tensor, Span rows, int64_t size) const {
    const int64_t bytes = tensor == kLhs ? lhs_row_ : other_row_;
    const std::byte* const from = run.tensors[tensor] + rows.begin * bytes;
    std::byte* const to = run.workspace + (tensor == kLhs ? staged_lhs_ : staged_other_);
    run.pool.share(length_of(rows), threads_for(length_of(rows) * bytes, threads_),
                   [&](int64_t begin, int64_t end, int) {
                     std::memcpy(to + begin * bytes, from + begin * bytes, (end - begin) * bytes);
                   });
    std::memset(to + length_of(rows) * bytes, 0, (size - length_of(rows)) * bytes);
    return to;
  }

  /// It may go on into the next rows, whose results are written again later.
  void multiply(const Run& run, Span rows, std::byte* matrix) const {
    const auto& [size, matmul] = *ladder_.lower_bound(length_of(rows));
    std::byte* const result = run.tensors[kResult] + rows.begin * other_row_;
    if (rows.begin + size <= rows_)
      return run(*matmul, run.tensors[kLhs] + rows.begin * lhs_row_, matrix, result);
    run(*matmul, stage(run, kLhs, rows, size), matrix, run.workspace + staged_other_);
    std::memcpy(result, run.workspace + staged_other_, length_of(rows) * other_row_);
  }

  void sum_products(const Run& run, Span rows, std::byte* sum) const {
    if (length_of(rows) == 0) {
      std::memset(sum, 0, matrix_step_);
      return;
    }
    const Span odd{rows.begin, rows.begin + (length_of(rows) - 1) % kMostRows + 1};
    const auto& [size, matmul] = *ladder_.lower_bound(length_of(odd));
    run(*matmul, stage(run, kLhs, odd, size), stage(run, kRhs, odd, size), sum);
    for (int64_t top = odd.end; top < rows.end; top += kMostRows)
      run(*add_chunk_, run.tensors[kLhs] + top * lhs_row_, run.tensors[kRhs] + top * other_row_,
          sum);
  }

  bool sums_rows_;
  int64_t rows_;
  int64_t groups_;
  /// In bytes. The other tensor whose rows are in groups is rhs or the result, and the third has a
  /// matrix for each group.
  int64_t lhs_row_;
  int64_t other_row_;
  int64_t matrix_step_ = 0;
  int threads_;

  std::map<int64_t, std::unique_ptr<Thunk>> ladder_;
  std::unique_ptr<Thunk> add_chunk_;
  /// The matmuls' own is first.
  Partition workspace_;
  int64_t staged_lhs_ = 0;
  int64_t staged_other_ = 0;
};

bool accepts(const Target& target, const Call& call) {
  const auto is_dense = [&](Tensor tensor) { return call.operands[tensor].layout.is_contiguous(); };
  return is_dense(kLhs) && is_dense(kEnds) && call.results[0].layout.is_contiguous() &&
         (sums_rows(call) ? is_dense(kRhs) : kMatmul.accepts(target, matmul_of(call, kMostRows)));
}

std::unique_ptr<Thunk> prepare(const Call& call, ThunkContext& context) {
  return std::make_unique<GroupedMatmul>(call, context);
}

}  // namespace

extern const ThunkKind kGroupedMatmul = {"grouped_matmul", accepts, prepare};

}  // namespace tarry::runtime::cpu
