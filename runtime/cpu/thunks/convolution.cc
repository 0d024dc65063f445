// Convolutions of floats over up to three axes. The compiler gives them their channels last, and
// any other tensor is copied into that order.

#include <algorithm>
#include <cmath>
#include <cstring>

#include <llvm/ADT/SmallVector.h>

#include "runtime/cpu/convolution/non_finite.h"
#include "runtime/cpu/convolution/plans.h"
#include "runtime/cpu/thunk.h"
#include "runtime/cpu/workspace.h"

namespace tarry::runtime::cpu {
namespace {

using graph::Layout;
using Part = graph::Convolution::Part;

/// The same positions, in the order in which a tensor with its channels last has them.
Layout by_pixel(const Layout& layout) {
  Layout order{.sizes = graph::with_erased(layout.sizes, 1),
               .strides = graph::with_erased(layout.strides, 1)};
  order.sizes.push_back(layout.sizes[1]);
  order.strides.push_back(layout.strides[1]);
  return order.coalesced();
}

class Convolution final : public Thunk {
 public:
  Convolution(MicrokernelLibrary& library, const graph::Call& call, int threads)
      : shape_(call), threads_(threads_for(cost(), threads)) {
    for (const size_t operand : {0, 1}) plan_copy(call.operands[operand], operand);
    plan_copy(call.results[0], call.operands.size());
    if (pays_for_winograd(shape_)) {
      plans_.push_back(plan_winograd(library, shape_, threads_));
    } else {
      plan_sweeps(library);
    }
    const auto bytes = [](const auto& plan) { return plan->workspace_bytes(); };
    own_ = workspace_.add(plans_.empty() ? 0 : bytes(*std::ranges::max_element(plans_, {}, bytes)));
  }

  int64_t workspace_bytes() const override { return workspace_.bytes(); }
  int64_t cost() const override { return shape_.cost(); }

  void run(Addresses given, std::byte* workspace, ThreadPool& pool) const override {
    llvm::SmallVector<std::byte*, 4> addresses(given.begin(), given.end());
    for (const Copy& copy : copies_) {
      addresses[copy.tensor] = workspace + copy.offset;
      if (copy.tensor + 1 < given.size())
        copy.run(given[copy.tensor], workspace, /*is_result=*/false);
    }
    if (shape_.form.computed == Part::kImage) std::swap(addresses[0], addresses[1]);
    convolve(Tensors::of(addresses), workspace + own_, pool);
    if (addresses.back() != given.back())
      copies_.back().run(given.back(), workspace, /*is_result=*/true);
  }

 private:
  /// Between a tensor and its stand-in with the channels last.
  struct Copy {
    size_t tensor;
    Layout order;
    int64_t element_bytes;
    int64_t offset;

    void run(std::byte* given, std::byte* workspace, bool is_result) const {
      std::byte* next = workspace + offset;
      graph::for_each_position(order, [&](int64_t position) {
        std::byte* const own = given + position * element_bytes;
        std::memcpy(is_result ? own : next, is_result ? next : own, element_bytes);
        next += element_bytes;
      });
    }
  };

  void plan_copy(const graph::Call::Buffer& buffer, size_t tensor) {
    const Layout order = by_pixel(buffer.layout);
    if (!order.is_contiguous())
      copies_.push_back(
          {tensor, order, graph::info(buffer.dtype).bytes, workspace_.add(buffer.type().bytes())});
  }

  /// The first channel of each merged group, in those pixels of the result.
  Layout first_of_each_group(Layout pixels, int64_t merged) const {
    const int64_t groups = shape_.form.groups / merged;
    pixels.sizes.push_back(groups);
    pixels.strides.push_back(shape_.form.sizes[shape_.form.computed][1] / groups);
    return pixels.coalesced();
  }

  void plan_sweeps(MicrokernelLibrary& library) {
    const Dims& sizes = shape_.form.sizes[shape_.form.computed];
    const bool is_weight = shape_.form.computed == Part::kWeight;
    const int64_t merged = groups_to_merge(shape_);
    int64_t pixels = 0;
    for (const Sweep& sweep : shape_.sweeps()) {
      std::unique_ptr<Plan> plan = plan_depthwise(library, shape_, sweep, threads_);
      if (!plan && merged > 1) {
        plan = plan_in_merged_groups(library, shape_, sweep, threads_);
        if (!is_weight) witnesses_.push_back(first_of_each_group(sweep.places, merged));
      }
      plans_.push_back(plan ? std::move(plan) : plan_directly(library, shape_, sweep, threads_));
      pixels += sweep.places.numel();
      if (!sweep.windows.is_padded()) continue;
      // What meets padding is the operand that does not slide, and each element of that enters one
      // of these.
      witnesses_.push_back(
          is_weight ? Layout{.sizes = sizes[0], .strides = shape_.taps * shape_.channels}
                    : Layout{.sizes = sizes[1], .strides = 1, .offset = sweep.places.offset});
    }
    has_gaps_ = !is_weight && pixels * sizes[1] < graph::numel(sizes);
  }

  void convolve(const Tensors& tensors, std::byte* workspace, ThreadPool& pool) const {
    const graph::DtypeInfo& dtype = graph::info(shape_.stored[shape_.form.computed]);
    if (has_gaps_) {
      pool.share(graph::numel(shape_.form.sizes[Part::kImage]), threads_,
                 [&](int64_t begin, int64_t end, int) {
                   std::memset(tensors.result + begin * dtype.bytes, 0,
                               (end - begin) * dtype.bytes);
                 });
    }
    for (const auto& plan : plans_) plan->run(tensors, workspace, pool);
    bool is_finite = true;
    for (const Layout& witnesses : witnesses_) {
      graph::for_each_position(witnesses, [&](int64_t position) {
        is_finite &= std::isfinite(
            std::bit_cast<double>(dtype.load(tensors.result + position * dtype.bytes)));
      });
    }
    if (!is_finite) recompute_non_finite(shape_, tensors, threads_, pool);
  }

  ConvolutionShape shape_;
  int threads_;
  std::vector<Copy> copies_;
  std::vector<std::unique_ptr<Plan>> plans_;
  /// If these elements of the result are finite, multiplying by stored zeros has done no harm.
  std::vector<Layout> witnesses_;
  /// Whether no tap meets some of the image.
  bool has_gaps_ = false;
  Partition workspace_;
  int64_t own_ = 0;
};

bool accepts(const Target&, const graph::Call& call) {
  const auto suits = [](const graph::Call::Buffer& tensor) {
    return tensor.layout.is_contiguous() || by_pixel(tensor.layout).is_contiguous();
  };
  const ConvolutionShape shape(call);
  const bool has_plain_bias =
      shape.form.computed == Part::kOutput && call.operands.back().layout.is_contiguous();
  return graph::is_float(shape.operand_dtype) && shape.form.rank() <= ConvolutionShape::kMaxRank &&
         suits(call.operands[0]) && suits(call.operands[1]) && suits(call.results[0]) &&
         (!shape.has_bias || has_plain_bias);
}

std::unique_ptr<Thunk> prepare(const graph::Call& call, ThunkContext& context) {
  return std::make_unique<Convolution>(context.microkernels, call, context.threads);
}

}  // namespace

extern const ThunkKind kConvolution = {"convolution", accepts, prepare};

}  // namespace tarry::runtime::cpu
