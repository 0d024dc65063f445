// Sorts and top-k, a line to a thread unless it is long. Each key becomes the upper half of an
// unsigned *entry*, whose lower half is its position. No two entries are equal, so any sort of them
// is stable.

#include "graph/sort.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cmath>
#include <numeric>
#include <vector>

#include <llvm/ADT/SmallVector.h>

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

  bool is_of_floats() const { return infinity_ != 0; }

  /// False only if none of some keys comes before `bound`. It has no branch, and so is vectorised.
  template <typename Bits, size_t kCount>
  bool may_precede(std::span<const Bits, kCount> keys, uint64_t bound) const {
    using Signed = std::make_signed_t<Bits>;
    if (infinity_ == 0) return true;
    const auto flip = static_cast<Signed>(flipped_);
    const auto limit = static_cast<Signed>(bound ^ sign_);
    Signed found = 0;
    for (const Bits bits : keys) {
      const auto magnitude = static_cast<Signed>(bits & static_cast<Bits>(sign_ - 1));
      const auto place =
          static_cast<Signed>(static_cast<Signed>(bits) < 0 ? -magnitude : magnitude);
      found |= static_cast<Signed>((magnitude > static_cast<Signed>(infinity_)) |
                                   (static_cast<Signed>(place ^ flip) < limit));
    }
    return found != 0;
  }

 private:
  uint64_t ascending(uint64_t bits) const {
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
        uses_buckets_(length_ >= kLeastForBuckets && count_ > length_ / kSelectedFraction &&
                      lines_ < 2 * threads_),
        pieces_(uses_buckets_ ? 1 : std::min<int64_t>(threads_, lines_)) {}

  int64_t workspace_bytes() const override {
    return pieces_ * piece_entries() * int64_t{sizeof(Entry)};
  }
  int64_t cost() const override { return keys_.numel() * kCostPerKey; }

  void run(Addresses tensors, std::byte* workspace, ThreadPool& pool) const override {
    pool.share(pieces_, threads_, [&](int64_t begin, int64_t end, int) {
      Entry* entries = reinterpret_cast<Entry*>(workspace) + begin * piece_entries();
      for (int64_t line = lines_ * begin / pieces_; line < lines_ * end / pieces_; ++line) {
        const Bits* keys =
            reinterpret_cast<const Bits*>(tensors[0]) + graph::line_start(keys_, line);
        int64_t* positions =
            reinterpret_cast<int64_t*>(tensors[1]) + graph::line_start(positions_, line);
        uses_buckets_ ? sort_in_buckets(keys, positions, entries, pool)
                      : sort_line(keys, positions, entries);
      }
    });
  }

 private:
  static constexpr int kHalfBits = 4 * sizeof(Entry);
  static constexpr int64_t kCostPerKey = 128;
  /// With fewer keys for each byte that differs, a radix sort spends most of its time on its
  /// counts.
  static constexpr int64_t kLeastForRadix = 32;
  /// Picking out the first keys pays if they are at most this fraction of the line.
  static constexpr int64_t kSelectedFraction = 16;
  static constexpr int64_t kMostComparisons = 256;
  /// So many passes are faster than comparing, in a line that is too short for a radix sort.
  static constexpr int64_t kMostPasses = 20;
  static constexpr int64_t kLeastForBuckets = 1 << 16;
  static constexpr int64_t kBuckets = 256;

  /// A count or a place for each value of a byte.
  using Places = std::array<int64_t, kBuckets>;

  /// A radix sort needs a second array, and no two threads share a cache line.
  int64_t piece_entries() const { return (2 * length_ + 7) / 8 * 8; }

  Entry entry_at(const Bits* keys, int64_t i) const {
    return static_cast<Entry>(order_(keys[i * keys_.strides[kAlong]])) << kHalfBits | i;
  }

  /// A pass over a short line finds each next key, with no branch to mispredict. Returns where they
  /// are.
  Entry* select_by_passes(const Bits* keys, Entry* entries) const {
    for (int64_t i = 0; i < length_; ++i) entries[i] = entry_at(keys, i);
    Entry* const selected = entries + length_;
    Entry least = 0;
    for (int64_t i = 0; i < count_; ++i) {
      // Those that have been selected wrap around to the far end.
      Entry gap = ~Entry{0};
      // Baseline vectors have no minimum of 64 bits.
#pragma clang loop vectorize(disable)
      for (const Entry entry : std::span(entries, length_))
        gap = std::min<Entry>(gap, entry - least);
      selected[i] = least + gap;
      least = selected[i] + 1;
    }
    return selected;
  }

  /// Keeps the keys that come before the last of the best so far, and trims them whenever they are
  /// twice too many.
  void select_first(const Bits* keys, Entry* entries) const {
    constexpr int64_t kBlock = 32;
    int64_t kept = 0;
    Entry bound = ~Entry{0};
    for (int64_t first = 0; first < length_; first += kBlock) {
      const bool can_skip =
          keys_.strides[kAlong] == 1 && first + kBlock <= length_ && bound != ~Entry{0};
      if (can_skip && !order_.may_precede(std::span<const Bits, kBlock>(keys + first, kBlock),
                                          static_cast<uint64_t>(bound >> kHalfBits)))
        continue;
      for (int64_t i = first; i < std::min(first + kBlock, length_); ++i) {
        entries[kept] = entry_at(keys, i);
        kept += entries[kept] < bound ? 1 : 0;
      }
      if (kept < 2 * count_) continue;
      std::nth_element(entries, entries + count_ - 1, entries + kept);
      bound = entries[count_ - 1];
      kept = count_;
    }
    std::partial_sort(entries, entries + count_, entries + kept);
  }

  void sort_line(const Bits* keys, int64_t* positions, Entry* entries) const {
    const bool is_short = length_ < kLeastForRadix * int64_t{sizeof(Bits)};
    if (length_ <= kMostComparisons / count_ || (is_short && count_ <= kMostPasses)) {
      entries = select_by_passes(keys, entries);
    } else if (count_ <= length_ / kSelectedFraction) {
      select_first(keys, entries);
    } else {
      for (int64_t i = 0; i < length_; ++i) entries[i] = entry_at(keys, i);
      entries = sorted(entries, entries + length_, length_);
    }
    write_positions(entries, {0, count_}, positions);
  }

  /// `entries` starts with the one that has the first of those ranks.
  void write_positions(const Entry* entries, graph::Span ranks, int64_t* positions) const {
    constexpr Entry kLowerHalf = (Entry{1} << kHalfBits) - 1;
    for (int64_t i = ranks.begin; i < ranks.end; ++i)
      positions[i * positions_.strides[kAlong]] = static_cast<int64_t>(*entries++ & kLowerHalf);
  }

  /// The threads deal the entries into buckets, by the highest bits in which keys differ. Each
  /// bucket is then a short line of its own.
  void sort_in_buckets(const Bits* keys, int64_t* positions, Entry* entries,
                       ThreadPool& pool) const {
    constexpr int64_t kParts = 16;
    const auto in_parts = [&](auto visit) {
      pool.share(kParts, threads_, [&](int64_t begin, int64_t end, int) {
        for (int64_t part = begin; part < end; ++part)
          visit(part, std::span(entries + length_ * part / kParts,
                                entries + length_ * (part + 1) / kParts));
      });
    };
    std::atomic<uint64_t> differing = 0;
    in_parts([&, first = entry_at(keys, 0)](int64_t, std::span<Entry> part) {
      Entry bits = 0;
      for (Entry& entry : part) bits |= (entry = entry_at(keys, &entry - entries)) ^ first;
      differing |= static_cast<uint64_t>(bits >> kHalfBits);
    });
    const int shift = std::max(static_cast<int>(std::bit_width(differing.load())) - 8, 0);
    const auto bucket_of = [shift](const Entry& entry) {
      return static_cast<uint8_t>(static_cast<uint64_t>(entry >> kHalfBits) >> shift);
    };
    std::vector<Places> places(kParts);
    in_parts(
        [&](int64_t number, std::span<Entry> part) { places[number] = count(part, bucket_of); });
    std::array<int64_t, kBuckets + 1> starts{};
    for (int64_t bucket = 0, next = 0; bucket < kBuckets; starts[++bucket] = next) {
      for (auto& own : places) own[bucket] = std::exchange(next, next + own[bucket]);
    }
    Entry* const dealt = entries + length_;
    in_parts([&](int64_t number, std::span<Entry> part) {
      deal(part, bucket_of, places[number], dealt);
    });
    pool.share(kBuckets, threads_, [&](int64_t begin, int64_t end, int) {
      for (int64_t bucket = begin; bucket < end && starts[bucket] < count_; ++bucket) {
        const int64_t first = starts[bucket];
        const int64_t last = starts[bucket + 1];
        write_positions(sorted(dealt + first, entries + first, last - first),
                        {first, std::min(last, count_)}, positions);
      }
    });
  }

  static Places count(std::span<const Entry> entries, auto digit) {
    Places counts{};
    for (const Entry& entry : entries) ++counts[digit(entry)];
    return counts;
  }

  /// Moves each entry to the next place of its digit.
  static void deal(std::span<const Entry> entries, auto digit, Places starts, Entry* to) {
    // Loads may wait for a store whose address is not yet known, so a group's places come first.
    std::array<int64_t, 8> places;
    for (; entries.size() >= places.size(); entries = entries.subspan(places.size())) {
      for (size_t i = 0; i < places.size(); ++i) places[i] = digit(entries[i]);
      for (int64_t& place : places) place = starts[place]++;
      for (size_t i = 0; i < places.size(); ++i) to[places[i]] = entries[i];
    }
    for (const Entry& entry : entries) to[starts[digit(entry)]++] = entry;
  }

  static void sort_by_byte(std::span<const Entry> entries, size_t byte, Entry* to) {
    const auto digit = [byte](const Entry& entry) {
      return reinterpret_cast<const uint8_t*>(&entry)[byte];
    };
    Places starts = count(entries, digit);
    std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), int64_t{0});
    deal(entries, digit, starts, to);
  }

  /// By the highest few bytes in which some keys differ, and then each run of entries that those
  /// leave tied. Returns the array that it ended in.
  Entry* sorted(Entry* entries, Entry* spare, int64_t length) const {
    Entry differing = 0;
    for (const Entry entry : std::span(entries, length)) differing |= entry ^ entries[0];
    llvm::SmallVector<int, sizeof(Entry)> shifts;
    for (int shift = kHalfBits; shift < 2 * kHalfBits; shift += 8) {
      if (static_cast<uint8_t>(differing >> shift) != 0) shifts.push_back(shift);
    }
    if (length < kLeastForRadix * std::ssize(shifts)) {
      std::sort(entries, entries + length);
      return entries;
    }
    // A float's highest byte tells few keys apart.
    const size_t most_passes =
        (std::bit_width<uint64_t>(length) + 11) / 8 + (order_.is_of_floats() ? 1 : 0);
    const auto highest = std::span(shifts).last(std::min(shifts.size(), most_passes));
    for (const int shift : highest) {
      sort_by_byte(std::span(entries, length), shift / 8, spare);
      std::swap(entries, spare);
    }
    for (int64_t first = 0, last = 1; highest.size() < shifts.size() && first < length;
         first = last++) {
      while (last < length && (entries[first] ^ entries[last]) >> highest.front() == 0) ++last;
      if (last > first + 1) std::sort(entries + first, entries + last);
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
  bool uses_buckets_;
  int64_t pieces_;
};

/// A sort of bools, which is how a mask's positions are found. It takes a pass for each value.
class SortOfBools final : public Thunk {
 public:
  SortOfBools(const graph::Call& call, int threads)
      : form_(call.get<graph::Sort>()),
        keys_(*graph::as_lines(call.operands[0].layout, form_.axis)),
        positions_(*graph::as_lines(call.results[0].layout, form_.axis)),
        threads_(threads_for(cost(), threads)) {}

  int64_t workspace_bytes() const override { return 0; }
  int64_t cost() const override { return keys_.numel() * kCostPerKey; }

  void run(Addresses tensors, std::byte*, ThreadPool& pool) const override {
    const int64_t lines = keys_.numel() / keys_.sizes[kAlong];
    pool.share(lines, threads_, [&](int64_t begin, int64_t end, int) {
      for (int64_t line = begin; line < end; ++line) {
        sort_line(tensors[0] + graph::line_start(keys_, line),
                  reinterpret_cast<int64_t*>(tensors[1]) + graph::line_start(positions_, line));
      }
    });
  }

 private:
  static constexpr int64_t kCostPerKey = 16;

  void sort_line(const std::byte* keys, int64_t* positions) const {
    const int64_t length = keys_.sizes[kAlong];
    const int64_t key_step = keys_.strides[kAlong];
    const int64_t step = positions_.strides[kAlong];
    int64_t left = positions_.sizes[kAlong];
    for (const bool wanted : {form_.descending, !form_.descending}) {
      for (int64_t i = 0; i < length && left > 0; ++i) {
        // The next key overwrites this if it is not wanted, so there is no branch to mispredict.
        *positions = i;
        const int64_t taken = (keys[i * key_step] != std::byte{0}) == wanted ? 1 : 0;
        positions += taken * step;
        left -= taken;
      }
    }
  }

  graph::Sort form_;
  Layout keys_;
  Layout positions_;
  int threads_;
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
  if (call.operands[0].dtype == kBool) return std::make_unique<SortOfBools>(call, context.threads);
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
