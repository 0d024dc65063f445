#pragma once

#include <cstdint>

#include "runtime/cpu/convolution/convolution_shape.h"
#include "runtime/cpu/convolution/convolver.h"
#include "runtime/cpu/gemm/tiles.h"

namespace tarry::runtime::cpu {

/// A convolution that goes over the Patches of one operand, for a sample, a group and a band at a
/// time. Its workspace is memory that all threads use, and then each one's planes and scratch.
class BandedConvolver : public Convolver {
 public:
  int64_t workspace_bytes() const final;
  bool wakes_openmp() const final { return false; }
  /// Whether its memory is moderate, and there is work for all threads.
  bool suits() const;

 protected:
  struct Band {
    int64_t group;
    /// Counted by sample, and then by group.
    int64_t matrix;
    int64_t number;
    int64_t places;
    const float* planes;
    float* scratch;
  };

  BandedConvolver(int threads, const graph::Convolution& form, const ConvolutionShape& shape,
                  Patches patches);

  int64_t band_places() const { return patches_.band() * patches_.columns(); }

  /// In any order.
  void for_each_band(const float* source, std::byte* workspace, ThreadPool& pool,
                     llvm::function_ref<void(const Band&)> body) const;

  /// Makes room for sums of so many elements for each group. The bands then come in *batches*, each
  /// with sums of its own. How many depends on the shape alone, and so the result does too.
  void plan_sums(int64_t elements);
  /// Has `add` add each band to sums, and returns the totals, one group's after another's.
  const float* sum_bands(const float* source, std::byte* workspace, ThreadPool& pool,
                         llvm::function_ref<void(const Band&, float* sums)> add) const;

  ConvolutionShape shape_;
  Patches patches_;
  int64_t common_elements_ = 0;
  int64_t scratch_elements_ = 0;

 private:
  int64_t own_elements() const { return patches_.elements() + tiles::padded(scratch_elements_); }
  Band gather(const float* source, int64_t matrix, int64_t number, std::byte* workspace,
              int worker) const;

  int64_t batches_ = 0;
};

}  // namespace tarry::runtime::cpu
