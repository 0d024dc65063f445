#include "runtime/cpu/convolution/convolver.h"

#include "runtime/cpu/convolution/direct_convolver.h"
#include "runtime/cpu/convolution/library_convolver.h"
#include "runtime/cpu/convolution/non_finite.h"
#include "runtime/cpu/convolution/winograd_convolver.h"
#include "runtime/cpu/gemm/tiled_gemm.h"

namespace tarry::runtime::cpu {
namespace {

using graph::Convolution;

constexpr int64_t kMaxTaps = 256;
/// Each phase of an image is written an element at a time.
constexpr int64_t kMaxPhases = 4;
/// With fewer places than this, too much of a tile is idle.
constexpr int64_t kLeastPlaces = 32;
/// Of channels by filters. Beyond it, oneDNN's layouts are worth their copies.
constexpr int64_t kMaxDirectPairs = 4096;

bool pays_for_winograd(const ConvolutionShape& shape) {
  // Each of its transforms must be shared by enough multiplications.
  constexpr int64_t kLeastWidth = 16;
  constexpr int64_t kLeastUses = 1024;
  const auto fits = [](const ConvolutionAxis& axis) {
    return axis.taps == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  return fits(shape.down) && fits(shape.across) &&
         std::min(shape.channels, shape.filters) >= kLeastWidth &&
         shape.samples * shape.places() >= kLeastUses;
}

std::unique_ptr<Convolver> plan_in_tiles(int threads, const Convolution& form) {
  if (!TiledGemm::beats_library() || form.rank() > 2) return nullptr;
  const ConvolutionShape shape(form);
  if (shape.taps() > kMaxTaps || shape.places() < kLeastPlaces) return nullptr;
  if (form.computed == Convolution::kImage && shape.down.stride * shape.across.stride > kMaxPhases)
    return nullptr;
  if (pays_for_winograd(shape)) {
    if (auto plan = make_winograd_convolver(threads, form); plan->suits()) return plan;
  }
  if (shape.channels * shape.filters <= kMaxDirectPairs || form.computed == Convolution::kWeight) {
    if (auto plan = make_direct_convolver(threads, form); plan->suits()) return plan;
  }
  return nullptr;
}

}  // namespace

std::unique_ptr<Convolver> Convolver::plan(int threads, const Convolution& form) {
  if (auto tiled = plan_in_tiles(threads, form)) return tiled;
  return std::make_unique<LibraryConvolver>(threads, form);
}

void Convolver::run(const float* first, const float* second, float* result, std::byte* workspace,
                    ThreadPool& pool) const {
  if (!convolve(first, second, result, workspace, pool))
    recompute_non_finite(form_, first, second, result, threads_, pool);
}

bool Convolver::is_finite(const float* weight, ThreadPool& pool) const {
  return are_finite(weight, graph::numel(form_.sizes[Convolution::kWeight]), threads_, pool);
}

}  // namespace tarry::runtime::cpu
