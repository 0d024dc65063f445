// Scans, in the order of the axis. A thread takes a few neighbouring lines together, so that a scan
// down columns reads whole cache lines, and one along rows does not wait for each addition.

#include "graph/scan.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "graph/lines.h"
#include "runtime/cpu/thunk.h"

namespace tarry::runtime::cpu {
namespace {

using graph::kAlong;
using graph::kInner;
using graph::kOuter;
using graph::Layout;

// Each of these holds what the terms so far come to. It is made from the first term.

/// Integers are unsigned here, so that they wrap.
template <typename Number>
struct Sum {
  Number total;

  void add(Number term) { total += term; }
  Number result() const { return total; }
};

struct IntegerProduct {
  uint64_t total;

  void add(uint64_t factor) { total *= factor; }
  uint64_t result() const { return total; }
};

/// The number `mantissa * 2 ** exponent`. It has the bits of a plain product while that is in
/// range.
struct FloatProduct {
  double mantissa;
  int64_t exponent = 0;

  void add(double factor) {
    if (std::isnormal(mantissa * factor) || mantissa == 0) {
      mantissa *= factor;
    } else {
      mantissa = split(mantissa) * split(factor);
    }
  }
  double result() const { return exponent == 0 ? mantissa : std::scalbln(mantissa, exponent); }

  /// Moves a number's exponent into this one's.
  double split(double number) {
    if (!std::isfinite(number)) return number;
    int more = 0;
    number = std::frexp(number, &more);
    exponent += more;
    return number;
  }
};

template <typename Number, bool is_greatest>
struct Extreme {
  Number best;

  void add(Number term) {
    if constexpr (std::is_floating_point_v<Number>) {
      if (!std::islessgreater(term, best)) [[unlikely]] {
        if (std::isnan(term) || (term == best && std::signbit(term) != is_greatest)) best = term;
        return;
      }
    }
    best = is_greatest ? std::max(best, term) : std::min(best, term);
  }
  Number result() const { return best; }
};

struct LogSumExp {
  double total;

  void add(double term) {
    // Equal infinities have no difference.
    const double gap = total == term ? 0 : std::abs(total - term);
    total = std::max(total, term) + std::log1p(std::exp(-gap));
  }
  double result() const { return total; }
};

template <typename Term, typename Result, typename Running>
class Scan final : public Thunk {
 public:
  Scan(const graph::Call& call, int threads) : has_starts_(call.operands.size() == 2) {
    const int64_t axis = call.get<graph::Scan>().axis;
    terms_ = *graph::as_lines(call.operands.front().layout, axis);
    starts_ = *graph::as_lines(call.operands.back().layout, axis);
    results_ = *graph::as_lines(call.results[0].layout, axis);
    threads_ = threads_for(cost(), threads);
  }

  int64_t workspace_bytes() const override { return 0; }
  int64_t cost() const override { return terms_.numel() * kCostPerTerm; }

  void run(Addresses tensors, std::byte*, ThreadPool& pool) const override {
    const graph::LineAxis across = terms_.sizes[kInner] > 1 ? kInner : kOuter;
    const int64_t count = terms_.sizes[across];
    const int64_t each = across == kInner ? kColumnsInBand : kRowsInBand;
    const int64_t bands = (count + each - 1) / each;
    pool.share(terms_.numel() / terms_.sizes[kAlong] / count * bands, threads_,
               [&](int64_t begin, int64_t end, int) {
                 for (int64_t piece = begin; piece < end; ++piece) {
                   const int64_t first = piece % bands * each;
                   const Band band{.first = piece / bands * count + first,
                                   .lines = std::min(each, count - first),
                                   .across = across};
                   if (band.lines == each) {
                     across == kInner ? scan_band<kColumnsInBand, true>(tensors, band)
                                      : scan_band<kRowsInBand, true>(tensors, band);
                   } else {
                     band.lines == 1 ? scan_band<1, true>(tensors, band)
                                     : scan_band<kColumnsInBand, false>(tensors, band);
                   }
                 }
               });
  }

 private:
  using Number = decltype(Running().result());

  struct Band {
    int64_t first;
    int64_t lines;
    graph::LineAxis across;
  };

  static constexpr int64_t kColumnsInBand = 64;
  static constexpr int64_t kRowsInBand = 4;
  static constexpr int64_t kCostPerTerm = 16;

  template <int64_t most_lines, bool is_full>
  void scan_band(Addresses tensors, const Band& band) const {
    const auto elements = [&]<typename T>(T* base, const Layout& layout) {
      return [first = base + graph::line_start(layout, band.first), along = layout.strides[kAlong],
              across = layout.strides[band.across]](int64_t step, int64_t line) -> T& {
        return first[step * along + line * across];
      };
    };
    const auto term = elements(reinterpret_cast<const Term*>(tensors[0]), terms_);
    const auto starts =
        elements(reinterpret_cast<const uint8_t*>(tensors[tensors.size() - 2]), starts_);
    const auto result = elements(reinterpret_cast<Result*>(tensors.back()), results_);
    std::array<Running, most_lines> running{};
    const auto take = [&, lines = is_full ? most_lines : band.lines](graph::Span steps,
                                                                     auto is_start) {
      for (int64_t step = steps.begin; step < steps.end; ++step) {
        const int64_t count = is_full ? most_lines : lines;
        for (int64_t line = 0; line < count; ++line) {
          // NOLINTNEXTLINE(bugprone-signed-char-misuse): an int8 is a number
          const auto next = static_cast<Number>(term(step, line));
          if (is_start(step, line)) {
            running[line] = {next};
          } else {
            running[line].add(next);
          }
        }
        // Rows often lie a whole number of pages apart, and then a load would wait for the store
        // to the row before it.
        for (int64_t line = 0; line < count; ++line)
          result(step, line) = static_cast<Result>(running[line].result());
      }
    };
    const graph::Span rest{1, terms_.sizes[kAlong]};
    take({0, 1}, [](int64_t, int64_t) { return true; });
    has_starts_ ? take(rest, starts) : take(rest, [](int64_t, int64_t) { return false; });
  }

  bool has_starts_;
  Layout terms_;
  /// The terms' layout, if there are no starts.
  Layout starts_;
  Layout results_;
  int threads_ = 1;
};

template <typename Term>
std::unique_ptr<Thunk> prepare_for(const graph::Call& call, int threads) {
  constexpr bool kIsReal = !std::is_integral_v<Term>;
  using Compared = std::conditional_t<kIsReal, double, int64_t>;
  const graph::Scan::Combiner combiner = call.get<graph::Scan>().combiner;
  if (combiner == graph::Scan::kMax)
    return std::make_unique<Scan<Term, Term, Extreme<Compared, true>>>(call, threads);
  if (combiner == graph::Scan::kMin)
    return std::make_unique<Scan<Term, Term, Extreme<Compared, false>>>(call, threads);
  if constexpr (kIsReal) {
    if (combiner == graph::Scan::kSum)
      return std::make_unique<Scan<Term, Term, Sum<double>>>(call, threads);
    if (combiner == graph::Scan::kProd)
      return std::make_unique<Scan<Term, Term, FloatProduct>>(call, threads);
    return std::make_unique<Scan<Term, Term, LogSumExp>>(call, threads);
  } else {
    if (combiner == graph::Scan::kSum)
      return std::make_unique<Scan<Term, int64_t, Sum<uint64_t>>>(call, threads);
    return std::make_unique<Scan<Term, int64_t, IntegerProduct>>(call, threads);
  }
}

bool accepts(const Target&, const graph::Call& call) {
  const auto has_lines = [axis = call.get<graph::Scan>().axis](const graph::Call::Buffer& tensor) {
    return graph::as_lines(tensor.layout, axis).has_value();
  };
  // Kernels convert float16 several times as fast as this file could, with baseline instructions.
  return call.operands[0].dtype != kFloat16 && std::ranges::all_of(call.operands, has_lines) &&
         has_lines(call.results[0]);
}

std::unique_ptr<Thunk> prepare(const graph::Call& call, ThunkContext& context) {
  // clang-format off
  switch (call.operands[0].dtype) {
    case kBool:     return prepare_for<bool>(call, context.threads);
    case kUInt8:    return prepare_for<uint8_t>(call, context.threads);
    case kInt8:     return prepare_for<int8_t>(call, context.threads);
    case kInt16:    return prepare_for<int16_t>(call, context.threads);
    case kInt32:    return prepare_for<int32_t>(call, context.threads);
    case kInt64:    return prepare_for<int64_t>(call, context.threads);
    case kFloat16:  break;
    case kBFloat16: return prepare_for<graph::BFloat16>(call, context.threads);
    case kFloat32:  return prepare_for<float>(call, context.threads);
    case kFloat64:  return prepare_for<double>(call, context.threads);
  }
  // clang-format on
  fail("scan: there is no thunk for {}", call.operands[0].dtype);
}

}  // namespace

extern const ThunkKind kScan = {"scan", accepts, prepare};

}  // namespace tarry::runtime::cpu
