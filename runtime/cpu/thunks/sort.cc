// Sorts and top-k, a line to a thread. Each key becomes the upper half of an unsigned *entry*,
// whose lower half is its position. No two entries are equal, so any sort of them is stable.

#include "graph/sort.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>

#include "graph/lines.h"
#include "runtime/cpu/thunk.h"

namespace tarry::runtime::cpu {
namespace {

using graph::kAlong;
using graph::Layout;

/// Takes an element's bits to an unsigned number of the same width that has its place in the order.
class KeyOrder {
 public:
  KeyOrder(Dtype dtype, bool descending)
      : dtype_(dtype),
        sign_(uint64_t{1} << (8 * graph::info(dtype).bytes - 1)),
        all_(sign_ | (sign_ - 1)),
        flipped_(descending ? all_ : 0) {
    if (graph::is_float(dtype))
      graph::info(dtype).store(&infinity_, std::bit_cast<graph::Word>(HUGE_VAL));
  }

  uint64_t operator()(uint64_t bits) const { return ascending(bits) ^ flipped_; }

 private:
  uint64_t ascending(uint64_t bits) const {
    if (dtype_ == kBool) return bits != 0;
    if (infinity_ == 0) return dtype_ == kUInt8 ? bits : bits ^ sign_;
    const uint64_t magnitude = bits & ~sign_;
    if (magnitude > infinity_) return all_;
    return bits == magnitude ? sign_ + magnitude : sign_ - magnitude;
  }

  Dtype dtype_;
  uint64_t sign_;
  uint64_t all_;
  uint64_t flipped_;
  /// Zero for the dtypes that have none.
  uint64_t infinity_ = 0;
};

/// `Bits` is as wide as a key, and each half of `Entry` holds a key or a position.
template <typename Bits, typename Entry>
class Sort final : public Thunk {
 public:
  Sort(const graph::Call& call, int threads)
      : form_(call.get<graph::Sort>()),
        order_(call.operands[0].dtype, form_.descending),
        keys_(*graph::as_lines(call.operands[0].layout, form_.axis)),
        positions_(*graph::as_lines(call.results[0].layout, form_.axis)),
        length_(keys_.sizes[kAlong]),
        count_(positions_.sizes[kAlong]),
        lines_(keys_.numel() / length_),
        threads_(threads_for(cost(), threads)),
        pieces_(std::min<int64_t>(threads_, lines_)) {}

  int64_t workspace_bytes() const override {
    return pieces_ * piece_entries() * int64_t{sizeof(Entry)};
  }
  int64_t cost() const override { return keys_.numel() * kCostPerKey; }

  void run(Addresses tensors, std::byte* workspace, ThreadPool& pool) const override {
    pool.share(pieces_, threads_, [&](int64_t begin, int64_t end, int) {
      Entry* entries = reinterpret_cast<Entry*>(workspace) + begin * piece_entries();
      for (int64_t line = lines_ * begin / pieces_; line < lines_ * end / pieces_; ++line) {
        sort_line(reinterpret_cast<const Bits*>(tensors[0]) + graph::line_start(keys_, line),
                  reinterpret_cast<int64_t*>(tensors[1]) + graph::line_start(positions_, line),
                  entries);
      }
    });
  }

 private:
  static constexpr int kHalfBits = 4 * sizeof(Entry);
  static constexpr int64_t kCostPerKey = 128;
  /// A radix sort of fewer spends most of its time on its counts.
  static constexpr int64_t kLeastForRadix = 32 * sizeof(Bits);
  /// A heap of the first keys pays if they are at most this fraction of the line.
  static constexpr int64_t kHeapFraction = 64;

  /// A radix sort needs a second array, and no two threads share a cache line.
  int64_t piece_entries() const { return (2 * length_ + 7) / 8 * 8; }

  void sort_line(const Bits* keys, int64_t* positions, Entry* entries) const {
    const int64_t stride = keys_.strides[kAlong];
    for (int64_t i = 0; i < length_; ++i)
      entries[i] = static_cast<Entry>(order_(keys[i * stride])) << kHalfBits | i;
    if (count_ <= length_ / kHeapFraction) {
      std::partial_sort(entries, entries + count_, entries + length_);
    } else if (length_ < kLeastForRadix) {
      std::sort(entries, entries + length_);
    } else {
      entries = radix_sorted(entries, entries + length_);
    }
    constexpr Entry kLowerHalf = (Entry{1} << kHalfBits) - 1;
    for (int64_t i = 0; i < count_; ++i)
      positions[i * positions_.strides[kAlong]] = static_cast<int64_t>(entries[i] & kLowerHalf);
  }

  /// By each byte in which some keys differ, from the lowest. Returns the array that it ended in.
  Entry* radix_sorted(Entry* entries, Entry* spare) const {
    Entry differing = 0;
    for (const Entry entry : std::span(entries, length_)) differing |= entry ^ entries[0];
    for (int shift = kHalfBits; shift < 2 * kHalfBits; shift += 8) {
      const auto digit = [shift](Entry entry) { return static_cast<uint8_t>(entry >> shift); };
      if (digit(differing) == 0) continue;
      std::array<size_t, 256> starts{};
      for (const Entry entry : std::span(entries, length_)) ++starts[digit(entry)];
      std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), size_t{0});
      for (const Entry entry : std::span(entries, length_)) spare[starts[digit(entry)]++] = entry;
      std::swap(entries, spare);
    }
    return entries;
  }

  graph::Sort form_;
  KeyOrder order_;
  Layout keys_;
  Layout positions_;
  int64_t length_;
  int64_t count_;
  int64_t lines_;
  int threads_;
  int64_t pieces_;
};

template <typename Bits>
std::unique_ptr<Thunk> prepare_for(const graph::Call& call, int threads) {
  if constexpr (sizeof(Bits) < 8) {
    if (call.operands[0].layout.sizes[call.get<graph::Sort>().axis] <= UINT32_MAX)
      return std::make_unique<Sort<Bits, uint64_t>>(call, threads);
  }
  return std::make_unique<Sort<Bits, unsigned __int128>>(call, threads);
}

bool accepts(const Target&, const graph::Call& call) {
  const int64_t axis = call.get<graph::Sort>().axis;
  return graph::as_lines(call.operands[0].layout, axis) &&
         graph::as_lines(call.results[0].layout, axis);
}

std::unique_ptr<Thunk> prepare(const graph::Call& call, ThunkContext& context) {
  // clang-format off
  switch (graph::info(call.operands[0].dtype).bytes) {
    case 1:  return prepare_for<uint8_t>(call, context.threads);
    case 2:  return prepare_for<uint16_t>(call, context.threads);
    case 4:  return prepare_for<uint32_t>(call, context.threads);
    default: return prepare_for<uint64_t>(call, context.threads);
  }
  // clang-format on
}

}  // namespace

extern const ThunkKind kSort = {"sort", accepts, prepare};

}  // namespace tarry::runtime::cpu
