// A small batch by a layer's weight is bound by reading the weight. Where its runs go along the
// depth, they are read once, in order and in place, with a vector's lanes along the depth too.

#include "runtime/cpu/gemm/gemm.h"
#include "runtime/cpu/gemm/packer.h"

namespace tarry::runtime::cpu {
namespace {

using graph::Span;
using microkernels::Dots;
using microkernels::VectorUnit;

/// Of the long operand. They stay in the cache while each strip of the thin one meets them.
constexpr int64_t kLinesAtOnce = 12;
/// Of a block of the depth, which is also how many additions follow one another in a lane.
constexpr int64_t kMostVectors = 256;
/// Of the lines whose sums a piece keeps.
constexpr int64_t kMostLines = 3072;

class DotGemm final : public Plan {
 public:
  DotGemm(MicrokernelLibrary& library, const Contraction& contraction, bool has_few_rows,
          int threads)
      : c_(contraction),
        has_few_rows_(has_few_rows),
        threads_(threads),
        packed_(library.unit().packed_for_vectors(c_.operand_dtype)),
        few_(has_few_rows ? c_.rows : c_.columns),
        many_(has_few_rows ? c_.columns : c_.rows),
        strip_(even_block(few_, library.unit().registers / 4)),
        lines_(even_block(many_,
                          std::min(kMostLines, count_of(many_, count_of(threads, c_.count()))),
                          kLinesAtOnce)),
        depth_(even_block(c_.depth, kMostVectors * vector_elements(library),
                          vector_elements(library))),
        packer_(library, has_few_rows ? c_.lhs : c_.rhs, c_.operand_dtype, packed_,
                Packer::Form::Rows, few_, depth_),
        finisher_(library, c_, packed_),
        pitch_(pitch_for(depth_ * graph::info(packed_).bytes)),
        sums_pitch_(pitch_for((has_few_rows ? lines_ : few_) * VectorUnit::unit_bytes(packed_))) {
    const auto kernel = [&](int64_t rows) {
      const microkernels::Conversion others{
          .stored = long_operand().stored, .seen = c_.operand_dtype, .packed = packed_};
      return library.get(
          Dots{.others = others, .rows = static_cast<int>(rows), .width = rows > 2 ? 3 : 4});
    };
    whole_ = kernel(strip_);
    last_ = kernel((few_ - 1) % strip_ + 1);
    rows_ = own_.add(rounded_up(few_, library.unit().lanes(packed_)) * pitch_);
    sums_ = own_.add((has_few_rows ? few_ : lines_) * sums_pitch_);
    scratch_ = own_.add(packer_.scratch_bytes());
  }

  int64_t workspace_bytes() const override { return threads_ * own_.bytes(); }

  void run(const Tensors& tensors, std::byte* workspace, ThreadPool& pool) const override {
    const int64_t each = count_of(many_, lines_);
    pool.share(c_.count() * each, threads_, [&](int64_t begin, int64_t end, int worker) {
      for (int64_t piece = begin; piece < end; ++piece)
        multiply(tensors, piece / each, block_of(piece % each, lines_, many_),
                 workspace + worker * own_.bytes());
    });
  }

 private:
  int64_t vector_elements(const MicrokernelLibrary& library) const {
    return library.unit().bytes / graph::info(packed_).bytes;
  }
  const Matrices& long_operand() const { return has_few_rows_ ? c_.rhs : c_.lhs; }

  void multiply(const Tensors& tensors, int64_t matrix, Span lines, std::byte* own) const {
    const std::byte* thin = c_.lhs_in(tensors, matrix);
    const std::byte* others = c_.rhs_in(tensors, matrix);
    if (!has_few_rows_) std::swap(thin, others);
    const int64_t step = long_operand().step();
    const int64_t sum_bytes = VectorUnit::unit_bytes(packed_);
    const auto [row_step, other_step] =
        has_few_rows_ ? std::pair(sums_pitch_, sum_bytes) : std::pair(sum_bytes, sums_pitch_);
    const int64_t at_once = strip_ == few_ ? lines_ : kLinesAtOnce;

    for (int64_t block = 0; block * depth_ < c_.depth; ++block) {
      const Span depth = block_of(block, depth_, c_.depth);
      packer_.pack(thin, {0, few_}, depth, {own + rows_, pitch_}, own + scratch_);
      for (int64_t line = lines.begin; line < lines.end; line += at_once) {
        for (int64_t row = 0; row < few_; row += strip_) {
          (row + strip_ < few_ ? whole_ : last_)(
              {.rows = own + rows_ + row * pitch_,
               .rows_step = pitch_,
               .others = others + line * step + depth.begin * long_operand().element_bytes(),
               .others_step = step,
               .count = std::min(at_once, lines.end - line),
               .depth = length_of(depth),
               .sums = own + sums_ + row * row_step + (line - lines.begin) * other_step,
               .sums_row_step = row_step,
               .sums_other_step = other_step,
               .adds = block});
        }
      }
    }
    const Span all{0, few_};
    finisher_.write(tensors, matrix, has_few_rows_ ? all : lines, has_few_rows_ ? lines : all,
                    own + sums_, sums_pitch_);
  }

  Contraction c_;
  bool has_few_rows_;
  int threads_;
  Dtype packed_;
  int64_t few_;
  int64_t many_;
  /// How many of the few a microkernel takes, how many of the many a piece, and of the depth a
  /// block.
  int64_t strip_;
  int64_t lines_;
  int64_t depth_;
  Packer packer_;
  Finisher finisher_;
  Linked<Dots> whole_;
  Linked<Dots> last_;

  int64_t pitch_;
  int64_t sums_pitch_;
  /// Each thread's part of the workspace.
  Partition own_;
  int64_t rows_ = 0;
  int64_t sums_ = 0;
  int64_t scratch_ = 0;
};

}  // namespace

std::unique_ptr<Plan> plan_in_dots(MicrokernelLibrary& library, const Contraction& c, int threads) {
  // Each sum ends by folding its lanes, which a short depth does not pay for.
  const int64_t vectors = c.depth *
                          graph::info(library.unit().packed_for_vectors(c.operand_dtype)).bytes /
                          library.unit().bytes;
  const auto has_long_runs = [&](const Matrices& x) { return x.is_regular() && x.along_depth; };
  if (has_long_runs(c.rhs) && c.rows <= std::min<int64_t>(vectors, 16) && c.rows <= c.columns)
    return std::make_unique<DotGemm>(library, c, /*has_few_rows=*/true, threads);
  if (has_long_runs(c.lhs) && c.columns <= std::min<int64_t>(vectors, 4))
    return std::make_unique<DotGemm>(library, c, /*has_few_rows=*/false, threads);
  return nullptr;
}

}  // namespace tarry::runtime::cpu
