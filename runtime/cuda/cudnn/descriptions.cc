#include "runtime/cuda/cudnn/descriptions.h"

#include <algorithm>
#include <numeric>

#include "graph/convolution.h"
#include "graph/flash_attention.h"

namespace tarry::runtime::cuda::cudnn {
namespace {

using graph::Call;
using graph::FlashAttention;
using graph::Layout;
using Buffer = Call::Buffer;

/// The library's fast engines load this many bytes at a time.
constexpr int64_t kAlignment = 16;

bool is_aligned(int64_t elements, Dtype dtype) {
  return elements * graph::info(dtype).bytes % kAlignment == 0;
}

/// So that calls which differ only in a coarser alignment share a plan.
int64_t useful_multiple(int64_t multiple, Dtype dtype) {
  return std::gcd(multiple, kAlignment / graph::info(dtype).bytes);
}

bool has_channels_last(const Layout& layout) {
  return layout.coalesced() == channels_last(layout.sizes).coalesced();
}

/// Whether it is rows of whole 16 bytes, at positions that 32 bits can count.
bool has_aligned_rows(const Buffer& buffer) {
  const Layout& layout = buffer.layout;
  for (size_t axis = 0; axis + 1 < layout.rank(); ++axis) {
    const int64_t stride = layout.strides[axis];
    if (layout.sizes[axis] > 1 && (stride <= 0 || !is_aligned(stride, buffer.dtype))) return false;
  }
  return layout.strides.back() == 1 && is_aligned(buffer.offset_multiple, buffer.dtype) &&
         layout.span().end <= INT32_MAX;
}

class Splitter {
 public:
  explicit Splitter(const Call& call) : call_(call), whole_(FlashAttention::of(call)) {
    const FlashAttention::Piece piece = whole_.piece();
    pieces_.along_samples = whole_.key.sizes[0] / piece.samples;
    pieces_.along_heads = whole_.key.sizes[1] / piece.shared_heads;
  }

  std::optional<Pieces> run() && {
    using enum FlashAttention::Operand;
    for (uint8_t number = 0; number < kOperandCount; ++number) {
      const FlashAttention::Operand operand{number};
      if (whole_.type_of(operand) && !add_operand(operand)) return std::nullopt;
    }
    std::swap(pieces_.call.operands, buffers_);

    size_t address = call_.operands.size();
    for (const Buffer& result : call_.results) {
      if (result.is_tied || !add_result(result, address++)) return std::nullopt;
    }
    pieces_.call.results = std::move(buffers_);

    FlashAttention form = whole_;
    form.offsets = {};
    form.strides = {};
    pieces_.call.name = call_.name;
    pieces_.call.attributes = graph::to_named(form);
    return std::move(pieces_);
  }

 private:
  bool add_operand(FlashAttention::Operand operand) {
    using enum FlashAttention::Operand;
    const size_t address = whole_.position_of(operand);
    const Buffer& buffer = call_.operands[address];
    switch (operand) {
      case kBias:
      case kStatistics:
        return add_dense(buffer, address);
      case kSeeds: {
        constexpr int64_t kBytes = FlashAttention::kSeedStride * sizeof(graph::Word);
        buffers_.push_back(
            Buffer::dense({.dtype = kInt64, .sizes = {1, 1, 1, FlashAttention::kSeedStride}}));
        pieces_.places.push_back({.address = address,
                                  .sample_bytes = pieces_.along_heads * kBytes,
                                  .head_bytes = kBytes});
        return buffer.is_dense();
      }
      case kOffset:
      case kQueryCounts:
      case kKeyCounts:
        // Every piece has the same values there.
        buffers_.push_back(Buffer::dense({.dtype = buffer.dtype, .sizes = of_piece(buffer)}));
        pieces_.places.push_back({.address = address});
        return buffer.is_dense();
      default:
        return add_rows(buffer, address);
    }
  }

  bool add_result(const Buffer& result, size_t address) {
    using enum FlashAttention::Operand;
    const bool is_last = &result == &call_.results.back();
    if (is_last && (!whole_.backward || whole_.bias_gradient)) return add_dense(result, address);
    if (!whole_.is_packed()) return add_rows(result, address);
    return std::ranges::all_of(std::array{kQuery, kKey, kValue}, [&](auto operand) {
      const Layout layout = whole_.packed_layout(operand);
      return add_rows(Buffer::strided(result.dtype, layout, 0), address, layout.offset);
    });
  }

  /// An axis of size one is broadcast, and stays so.
  Dims of_piece(const Buffer& buffer) const {
    Dims sizes = buffer.layout.sizes;
    if (sizes[0] > 1) sizes[0] /= pieces_.along_samples;
    if (sizes[1] > 1) sizes[1] /= pieces_.along_heads;
    return sizes;
  }

  Buffer& add(Buffer buffer, size_t address, int64_t offset) {
    const Dims sizes = of_piece(buffer);
    const auto step = [&](size_t axis) {
      return sizes[axis] < buffer.layout.sizes[axis] ? sizes[axis] * buffer.layout.strides[axis]
                                                     : 0;
    };
    const int64_t bytes = graph::info(buffer.dtype).bytes;
    pieces_.places.push_back({.address = address,
                              .first_byte = offset * bytes,
                              .sample_bytes = step(0) * bytes,
                              .head_bytes = step(1) * bytes});
    buffer.offset_multiple =
        useful_multiple(std::gcd(buffer.offset_multiple, std::gcd(step(0), step(1))), buffer.dtype);
    buffer.layout.sizes = sizes;
    return buffers_.emplace_back(buffer);
  }

  /// A piece of it is dense too, because heads are split only in pieces of one sample.
  bool add_dense(const Buffer& buffer, size_t address) {
    Layout& layout = add(buffer, address, 0).layout;
    layout = Layout::dense(layout.sizes);
    return buffer.is_dense();
  }

  bool add_rows(const Buffer& buffer, size_t address, int64_t offset = 0) {
    Layout& layout = add(buffer, address, offset).layout;
    int64_t extent = 0;
    for (size_t axis = 0; axis < layout.rank(); ++axis) {
      if (layout.sizes[axis] > 1)
        extent = std::max(extent, layout.sizes[axis] * layout.strides[axis]);
    }
    for (size_t axis = 0; axis + 1 < layout.rank(); ++axis) {
      if (layout.sizes[axis] == 1) layout.strides[axis] = extent;
    }
    return has_aligned_rows(buffer);
  }

  const Call& call_;
  FlashAttention whole_;
  Pieces pieces_;
  std::vector<Buffer> buffers_;
};

}  // namespace

Layout channels_last(const Dims& sizes) {
  Dims stored = graph::with_erased(sizes, 1);
  stored.push_back(sizes[1]);
  const Dims strides = Layout::dense(stored).strides;
  return {.sizes = sizes,
          .strides = graph::with_inserted(graph::with_erased(strides, sizes.size() - 1), 1, 1)};
}

std::optional<Call> describe_convolution(const Call& call) {
  Call described = call;
  if (described.operands.size() == 3) {
    Layout& bias = described.operands[2].layout;
    Dims sizes = call.results[0].layout.sizes;
    std::ranges::fill(sizes, 1);
    sizes[1] = bias.numel();
    if (!bias.is_contiguous()) return std::nullopt;
    bias = Layout::dense(sizes);
  }
  std::vector<Buffer*> tensors;
  for (auto* buffers : {&described.operands, &described.results}) {
    for (Buffer& buffer : *buffers) tensors.push_back(&buffer);
  }
  // A tensor that is dense in both orders, as a weight of one tap is, goes with the others.
  const bool prefers_last = std::ranges::any_of(
      tensors, [](const Buffer* tensor) { return !tensor->layout.is_contiguous(); });
  auto form = call.get<graph::Convolution>();
  const bool is_line = form.rank() == 1;
  for (Buffer* tensor : tensors) {
    const bool is_last = prefers_last && has_channels_last(tensor->layout);
    if (tensor->is_tied || !is_aligned(tensor->offset_multiple, tensor->dtype) ||
        !(is_last || tensor->layout.is_contiguous()))
      return std::nullopt;
    const Dims sizes =
        is_line ? graph::with_inserted(tensor->layout.sizes, 2, 1) : tensor->layout.sizes;
    tensor->layout = is_last ? channels_last(sizes) : Layout::dense(sizes);
    tensor->offset_multiple = useful_multiple(tensor->offset_multiple, tensor->dtype);
  }
  if (is_line) {
    form.stride = {1, form.stride[0]};
    form.padding = {0, form.padding[0]};
    form.dilation = {1, form.dilation[0]};
  }
  described.attributes = graph::to_named(form);
  return described;
}

std::optional<Pieces> describe_attention(const Call& call) { return Splitter(call).run(); }

}  // namespace tarry::runtime::cuda::cudnn
