#include "runtime/cpu/gemm/gemm.h"

#include <algorithm>
#include <atomic>
#include <numeric>

#include <oneapi/dnnl/dnnl_debug.h>

#include <llvm/Support/MathExtras.h>

#include "graph/fail.h"
#include "runtime/cpu/gemm/library_matmul.h"
#include "runtime/cpu/openmp_pool.h"

namespace tarry::runtime::cpu {
namespace {

/// Up to this depth a matmul is bound by its result's traffic, where sgemm beats the primitive.
constexpr int64_t kShallowDepth = 16;
/// So few multiply-adds are done before a tile is packed or a library is called.
constexpr int64_t kTinyMatmul = 64;
constexpr int64_t kSmallMatrix = 1 << 13;
/// The primitive adds up to 1,024 terms in one chain, whose rounding is coarser than PyTorch's.
/// Where no operand is transposed, sgemm is about as quick on slices of this depth. A transposed
/// one can cost it three times as much, and so keeps the primitive.
constexpr int64_t kSliceDepth = 256;
/// With AVX-512 and dense operands, the primitive adds a product of this depth to the result whole.
constexpr int64_t kDeepestDenseInPlace = 512;
/// The primitive is planned in 32-bit arithmetic, which traps on sizes that overflow it.
constexpr int64_t kMaxPlannedElements = INT32_MAX / sizeof(float);
/// A library's multiply-adds run this many times faster than a kernel's operations.
constexpr int64_t kMultiplyAddsPerCost = 4;

constexpr std::array kRoles = {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST, DNNL_ARG_SCRATCHPAD};

/// One of `shares` nearly equal stretches of `length`, each of whole units.
graph::Span share_of(int64_t length, int64_t unit, int64_t share, int64_t shares) {
  const auto start = [&](int64_t number) {
    return std::min(length, llvm::divideCeilSigned(length, unit) * number / shares * unit);
  };
  return {.begin = start(share), .end = start(share + 1)};
}

bool is_dense(const MatrixShape& x) {
  return x.matrix.leading == (x.matrix.transposed ? x.rows : x.columns);
}

}  // namespace

Gemm::Gemm(int threads, const MatmulShape& shape)
    : lhs_batch_(shape.lhs.batch),
      rhs_batch_(shape.rhs.batch),
      lhs_(shape.lhs.matrix),
      rhs_(shape.rhs.matrix),
      rows_(shape.lhs.rows),
      columns_(shape.rhs.columns),
      depth_(shape.lhs.columns),
      path_(path_for(shape)),
      accumulate_(shape.accumulate && adds_once(shape)),
      adds_afterwards_(shape.accumulate && !accumulate_),
      threads_(threads_for(cost(), threads)) {
  if (path_ == Path::Tiles) plan_tiles();
  if (path_ != Path::Primitive) return;
  try {
    plan_primitive();
  } catch (const dnnl::error& error) {
    fail("matmul: oneDNN cannot plan [{}, {}] by [{}, {}]: {}", rows_, depth_, depth_, columns_,
         error.what());
  }
}

int64_t Gemm::cost() const {
  // With few rows or columns, the time goes to reading and writing.
  constexpr int64_t kLeastSide = 8;
  return lhs_batch_.numel() * std::max(rows_, kLeastSide) * std::max(columns_, kLeastSide) *
         depth_ / kMultiplyAddsPerCost;
}

int64_t Gemm::product_bytes() const {
  constexpr uint64_t kLineBytes = 64;
  const int64_t count = adds_afterwards_ ? lhs_batch_.numel() * rows_ * columns_ : 0;
  return static_cast<int64_t>(llvm::alignTo(count * sizeof(float), kLineBytes));
}

Gemm::Path Gemm::path_for(const MatmulShape& shape) const {
  const int64_t volume = rows_ * columns_ * depth_;
  if (lhs_batch_.numel() == 1 && volume <= kTinyMatmul) return Path::Tiny;
  // A matrix whose rows each meet one vector leaves seven lanes of eight idle in a tile. That costs
  // less than a call of the library only while it is small.
  const bool is_dots = (rows_ == 1 && rhs_.transposed) || (columns_ == 1 && !lhs_.transposed);
  if (TiledGemm::beats_library() && (!is_dots || volume <= kSmallMatrix)) return Path::Tiles;
  const int64_t largest = std::max({shape.lhs.reach, shape.rhs.reach, rows_ * columns_});
  const bool suits_sgemm = lhs_batch_.numel() > 1 || depth_ <= kShallowDepth || is_sliced();
  return suits_sgemm || largest > kMaxPlannedElements ? Path::Sgemm : Path::Primitive;
}

bool Gemm::adds_once(const MatmulShape& shape) const {
  if (path_ == Path::Tiny || path_ == Path::Tiles) return true;
  return library_adds_once(shape) ||
         (path_ == Path::Primitive && depth_ <= kDeepestDenseInPlace && is_dense(shape.lhs) &&
          is_dense(shape.rhs) && rows_ > 1 && columns_ > 1 && library_has_avx512());
}

bool Gemm::is_sliced() const {
  // A slice would not pay for its call if the result were small, or a vector.
  return depth_ > kSliceDepth && !lhs_.transposed && !rhs_.transposed && rows_ > 1 &&
         columns_ > 1 && rows_ * columns_ >= kSmallMatrix;
}

void Gemm::run_tiny(tiles::Matrix lhs, tiles::Matrix rhs, float* result) const {
  for (int64_t i = 0; i < rows_; ++i) {
    for (int64_t j = 0; j < columns_; ++j, ++result) {
      float sum = 0;
      for (int64_t k = 0; k < depth_; ++k) sum += *lhs.from(i, k).first * *rhs.from(k, j).first;
      *result = accumulate_ ? *result + sum : sum;
    }
  }
}

void Gemm::plan_tiles() {
  // Each thread packs its own rows and columns, so the squarest shares waste the least.
  const int64_t each = threads_ / std::gcd<int64_t>(threads_, lhs_batch_.numel());
  const auto packed = [&](int64_t row_shares) {
    return rows_ / row_shares + 2 * columns_ / (each / row_shares);
  };
  row_shares_ = 1;
  for (int64_t shares = 2; shares <= each; ++shares) {
    if (each % shares == 0 && packed(shares) <= packed(row_shares_)) row_shares_ = shares;
  }
  column_shares_ = each / row_shares_;
  for (int64_t share = 0; share < each; ++share) {
    const Share part = share_at(share);
    if (part.matmul.rows == 0 || part.matmul.columns == 0) continue;
    workspace_bytes_ = std::max(workspace_bytes_, threads_ * part.matmul.scratch_bytes());
  }
}

Gemm::Share Gemm::share_at(int64_t number) const {
  const graph::Span rows = share_of(rows_, tiles::kRows, number / column_shares_, row_shares_);
  const graph::Span columns =
      share_of(columns_, tiles::kColumns, number % column_shares_, column_shares_);
  return {.top = rows.begin,
          .left = columns.begin,
          .matmul = {.lhs = {nullptr, lhs_},
                     .rhs = {nullptr, rhs_},
                     .result_stride = columns_,
                     .rows = rows.end - rows.begin,
                     .columns = columns.end - columns.begin,
                     .depth = depth_,
                     .accumulate = accumulate_}};
}

void Gemm::run_tiles(const float* lhs, const float* rhs, float* result, std::byte* workspace,
                     ThreadPool& pool) const {
  const int64_t each = row_shares_ * column_shares_;
  pool.share(lhs_batch_.numel() * each, threads_, [&](int64_t begin, int64_t end, int worker) {
    for (int64_t number = begin; number < end; ++number) {
      const int64_t matrix = number / each;
      auto [top, left, part] = share_at(number % each);
      if (part.rows == 0 || part.columns == 0) continue;
      part.lhs = tiles::Matrix{lhs + position_of(lhs_batch_, matrix), lhs_}.from(top, 0);
      part.rhs = tiles::Matrix{rhs + position_of(rhs_batch_, matrix), rhs_}.from(0, left);
      part.result = result + (matrix * rows_ + top) * columns_ + left;
      part.run(workspace + worker * (workspace_bytes_ / threads_));
    }
  });
}

void Gemm::plan_primitive() {
  const LibraryThreads threads(threads_);
  const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  const dnnl::matmul::primitive_desc plan(
      {describe_matrix(kFloat32, rows_, depth_, lhs_),
       describe_matrix(kFloat32, depth_, columns_, rhs_),
       describe_matrix(kFloat32, rows_, columns_, {.leading = columns_})},
      matmul_attributes(accumulate_), engine);
  primitive_ = dnnl::matmul(plan);
  stream_ = dnnl::stream(engine);
  const std::array descriptions = {plan.src_desc(), plan.weights_desc(), plan.dst_desc(),
                                   plan.scratchpad_desc()};
  for (size_t i = 0; i < kRoles.size(); ++i) {
    memories_[i] = dnnl::memory(descriptions[i], engine, DNNL_MEMORY_NONE);
  }
  workspace_bytes_ = static_cast<int64_t>(plan.scratchpad_desc().get_size());
}

void Gemm::run(const float* lhs, const float* rhs, float* result, std::byte* workspace,
               ThreadPool& pool) const {
  if (!adds_afterwards_) return multiply(lhs, rhs, result, workspace, pool);
  auto* const product = reinterpret_cast<float*>(workspace);
  multiply(lhs, rhs, product, workspace + product_bytes(), pool);
  pool.share(lhs_batch_.numel() * rows_, threads_, [&](int64_t begin, int64_t end, int) {
    for (int64_t i = begin * columns_; i < end * columns_; ++i) result[i] += product[i];
  });
}

void Gemm::multiply(const float* lhs, const float* rhs, float* result, std::byte* workspace,
                    ThreadPool& pool) const {
  if (path_ == Path::Tiny) return run_tiny({lhs, lhs_}, {rhs, rhs_}, result);
  if (path_ == Path::Tiles) return run_tiles(lhs, rhs, result, workspace, pool);
  const LibraryThreads threads(threads_);
  if (path_ == Path::Sgemm) {
    run_batch(lhs, rhs, result, pool);
    return;
  }
  const std::array<const void*, 4> data = {lhs, rhs, result, workspace};
  std::array<dnnl_exec_arg_t, 4> arguments{};
  for (size_t i = 0; i < kRoles.size(); ++i) {
    memories_[i].set_data_handle(const_cast<void*>(data[i]));
    arguments[i] = {.arg = kRoles[i], .memory = memories_[i].get()};
  }
  const dnnl_status_t status =
      dnnl_primitive_execute(primitive_.get(), stream_.get(), arguments.size(), arguments.data());
  if (status != dnnl_success) fail("matmul: oneDNN failed: {}", dnnl_status2str(status));
}

dnnl_status_t Gemm::run_sgemm(tiles::Matrix lhs, tiles::Matrix rhs, float* result) const {
  const int64_t slices = is_sliced() ? llvm::divideCeilSigned(depth_, kSliceDepth) : 1;
  dnnl_status_t status = dnnl_success;
  for (int64_t slice = 0; slice < slices && status == dnnl_success; ++slice) {
    const auto [begin, end] = share_of(depth_, 1, slice, slices);
    status =
        dnnl_sgemm(lhs_.transposed ? 'T' : 'N', rhs_.transposed ? 'T' : 'N', rows_, columns_,
                   end - begin, 1, lhs.from(0, begin).first, lhs_.leading, rhs.from(begin, 0).first,
                   rhs_.leading, accumulate_ || slice > 0 ? 1 : 0, result, columns_);
  }
  return status;
}

void Gemm::run_batch(const float* lhs, const float* rhs, float* result, ThreadPool& pool) const {
  // Inside the thread pool sgemm stays on its thread; a batch of one leaves the pool to sgemm.
  std::atomic<dnnl_status_t> failure = dnnl_success;
  pool.share(lhs_batch_.numel(), threads_, [&](int64_t begin, int64_t end, int) {
    for (int64_t i = begin; i < end; ++i) {
      const dnnl_status_t status =
          run_sgemm({lhs + position_of(lhs_batch_, i), lhs_},
                    {rhs + position_of(rhs_batch_, i), rhs_}, result + i * rows_ * columns_);
      if (status != dnnl_success) failure = status;
    }
  });
  if (failure != dnnl_success) fail("matmul: oneDNN failed: {}", dnnl_status2str(failure));
}

}  // namespace tarry::runtime::cpu
