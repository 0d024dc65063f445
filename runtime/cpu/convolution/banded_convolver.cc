#include "runtime/cpu/convolution/banded_convolver.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace tarry::runtime::cpu {
namespace {

constexpr int64_t kMaxOwnElements = 1 << 21;
constexpr int64_t kMaxCommonElements = 1 << 22;
constexpr int64_t kMaxBatches = 16;
/// Of all batches' sums, unless there are only two.
constexpr int64_t kSumElements = 1 << 18;

}  // namespace

BandedConvolver::BandedConvolver(int threads, const graph::Convolution& form,
                                 const ConvolutionShape& shape, Patches patches)
    : Convolver(threads_for(shape.cost(), threads), form),
      shape_(shape),
      patches_(std::move(patches)) {}

int64_t BandedConvolver::workspace_bytes() const {
  return (tiles::padded(common_elements_) + threads_ * own_elements()) * int64_t{sizeof(float)};
}

bool BandedConvolver::suits() const {
  const int64_t pieces =
      shape_.groups * (batches_ > 0 ? batches_ : shape_.samples * patches_.bands());
  return own_elements() <= kMaxOwnElements && common_elements_ <= kMaxCommonElements &&
         pieces >= threads_;
}

BandedConvolver::Band BandedConvolver::gather(const float* source, int64_t matrix, int64_t number,
                                              std::byte* workspace, int worker) const {
  float* const planes = reinterpret_cast<float*>(workspace) + tiles::padded(common_elements_) +
                        worker * own_elements();
  return {.group = matrix % shape_.groups,
          .matrix = matrix,
          .number = number,
          .places = patches_.gather(source + matrix * patches_.source_elements(), number, planes),
          .planes = planes,
          .scratch = planes + patches_.elements()};
}

void BandedConvolver::for_each_band(const float* source, std::byte* workspace, ThreadPool& pool,
                                    llvm::function_ref<void(const Band&)> body) const {
  const int64_t bands = patches_.bands();
  pool.share(shape_.samples * shape_.groups * bands, threads_,
             [&](int64_t begin, int64_t end, int worker) {
               for (int64_t i = begin; i < end; ++i)
                 body(gather(source, i / bands, i % bands, workspace, worker));
             });
}

void BandedConvolver::plan_sums(int64_t elements) {
  const int64_t fitting =
      std::clamp<int64_t>(kSumElements / (shape_.groups * elements), 2, kMaxBatches);
  batches_ =
      std::min<int64_t>(shape_.samples * patches_.bands(), std::bit_floor<uint64_t>(fitting));
  common_elements_ = batches_ * shape_.groups * elements;
}

const float* BandedConvolver::sum_bands(const float* source, std::byte* workspace, ThreadPool& pool,
                                        llvm::function_ref<void(const Band&, float*)> add) const {
  auto* const sums = reinterpret_cast<float*>(workspace);
  const int64_t groups = shape_.groups;
  const int64_t bands = patches_.bands();
  const int64_t count = shape_.samples * bands;
  const int64_t of_batch = common_elements_ / batches_;
  const int64_t of_group = of_batch / groups;
  pool.share(batches_ * groups, threads_, [&](int64_t begin, int64_t end, int worker) {
    for (int64_t piece = begin; piece < end; ++piece) {
      const int64_t batch = piece / groups;
      float* const own = sums + piece * of_group;
      std::fill_n(own, of_group, 0.0F);
      for (int64_t i = count * batch / batches_; i < count * (batch + 1) / batches_; ++i)
        add(gather(source, i / bands * groups + piece % groups, i % bands, workspace, worker), own);
    }
  });
  pool.share(of_batch, threads_for(common_elements_, threads_),
             [&](int64_t begin, int64_t end, int) {
               for (int64_t batch = 1; batch < batches_; ++batch)
                 tiles::add({sums + batch * of_batch + begin, {}}, 1, end - begin, sums + begin, 0);
             });
  return sums;
}

}  // namespace tarry::runtime::cpu
