// A block scans a chunk a tile at a time, and carries the state from each tile to the next. In a
// tile, the threads that share a line are its *members*:
//
//   each member combines its eight terms       a      b      c        d
//   they scan those totals together            -      a      a b      a b c
//   each goes through its terms again, from the carry and that
//
// Where lines are too few to fill the GPU, they are cut into several chunks. One launch then gives
// the total of each, and in a second each block starts from those of the chunks before its own.
// The order of the operations follows from the shape alone.
//
// That reads a long line twice. A single pass would look back at whichever blocks had finished, and
// its sums would not repeat bit for bit.

#include "lowering/codegen/representation.h"
#include "lowering/targets/cuda/custom/emitters.h"
#include "lowering/targets/cuda/custom/tile.h"

namespace tarry::lowering::cuda {
namespace {

using graph::Op;
using graph::Scan;
using mlir::Value;

/// The parts that ScanChunks::state() lists.
using State = Carried;

/// Arithmetic on states.
///
/// A product of floats is `mantissa * kRadix ** exponent`. Its mantissa is within a factor of
/// kRadix of one, or else zero, infinite or NaN. So float64 holds the product of two, and scaling
/// is exact.
class Combiner {
 public:
  Combiner(const CustomKernelBuilder& kernel, const ScanChunks<Expr>& options)
      : kernel_(kernel),
        b_(kernel.b),
        options_(options),
        type_(held_type(ir::element_type(b_.getContext(), options.state().front()))) {}

  State neutral() const {
    State state = {neutral_value()};
    if (options_.has_exponent()) state.push_back(b_.integer(0));
    if (options_.has_starts) state.push_back(b_.integer(b_.getI1Type(), 0));
    return state;
  }

  /// `starts` is null if the scan has none.
  State of(Expr term, Value starts) const {
    State state = neutral();
    state.front() = kernel_.convert(term, type_);
    if (options_.has_starts) state.back() = starts;
    const bool may_be_far_from_one = options_.has_exponent() && options_.dtype == kFloat64;
    return may_be_far_from_one ? normalized(normalized(state)) : state;
  }

  State combine(const State& earlier, const State& later) const {
    State both = earlier;
    both[0] = combine_values(kernel_.expr(earlier[0]), kernel_.expr(later[0]));
    if (options_.has_exponent()) {
      both[1] = kernel_.expr(earlier[1]) + later[1];
      both = normalized(both);
    }
    return options_.has_starts ? select(kernel_.expr(later.back()), later, both) : both;
  }

  Expr result(const State& state) const {
    Expr value = kernel_.expr(state[0]);
    if (!options_.has_exponent()) return value;
    // So many factors take any mantissa out of the range of float64.
    constexpr int kMostShifts = 4;
    const Expr exponent = kernel_.expr(state[1]);
    const Expr factor = (exponent < 0).select(real(1 / kRadix), real(kRadix));
    for (int shifts = 0; shifts < kMostShifts; ++shifts)
      value = (exponent.map(Op::Abs) > shifts).select(value * factor, value);
    return value;
  }

  static State select(Expr condition, State then, const State& otherwise) {
    for (auto [part, other] : llvm::zip(then, otherwise))
      part = condition.select(condition.like(part), other);
    return then;
  }

 private:
  static constexpr double kRadix = 0x1p400;

  Expr real(double value) const { return kernel_.expr(b_.real(type_, value)); }

  Value neutral_value() const {
    if (options_.combiner == Scan::kProd) return b_.neutral(Op::Prod, type_);
    if (options_.combiner == Scan::kMin) return b_.neutral(Op::Min, type_);
    if (options_.combiner != Scan::kSum) return b_.neutral(Op::Max, type_);
    // Only a negative zero leaves both zeros as they are.
    return type_.isInteger() ? b_.integer(type_, 0) : b_.real(type_, -0.0);
  }

  Expr combine_values(Expr x, Expr y) const {
    if (options_.combiner == Scan::kSum) return x + y;
    if (options_.combiner == Scan::kProd) return x * y;
    if (options_.combiner == Scan::kMin) return x.min(y);
    if (options_.combiner == Scan::kMax) return x.max(y);
    // Equal infinities have no difference.
    const Expr gap = (x == y).select(real(0), (x - y).map(Op::Abs));
    return (x < y).select(y, x) + gap.map(Op::Neg).map(Op::Exp).map(Op::Log1p);
  }

  /// The same number, with at most one factor of kRadix moved out of the mantissa or into it.
  State normalized(State state) const {
    const Expr mantissa = kernel_.expr(state[0]);
    const Expr exponent = kernel_.expr(state[1]);
    const Expr is_large = mantissa.map(Op::Abs) > real(kRadix);
    const Expr is_small = mantissa.map(Op::Abs) < real(1 / kRadix);
    state[0] = mantissa * is_large.select(real(1 / kRadix), is_small.select(real(kRadix), real(1)));
    state[1] = is_large.select(exponent + 1, is_small.select(exponent - 1, exponent));
    return state;
  }

  const CustomKernelBuilder& kernel_;
  LaneBuilder& b_;
  const ScanChunks<Expr>& options_;
  /// Of a state's value.
  mlir::Type type_;
};

class ChunkScanner {
 public:
  ChunkScanner(CustomKernelBuilder& kernel, Expr piece)
      : kernel_(kernel),
        b_(kernel.b),
        options_(kernel.options<ScanChunks>()),
        combiner_(kernel, options_),
        tile_(kernel, options_.tiles, piece),
        terms_(kernel.tensors().front()),
        thread_(kernel.thread()),
        member_bits_(tile_.width_bits() - kThreadBits),
        members_(thread_.like(1) << member_bits_),
        member_(thread_ & (members_ - 1)),
        line_(thread_ >> member_bits_),
        shared_terms_(kernel.allocate_shared(held_type(type_of(options_.dtype)), Tile::kSlots)) {
    if (options_.has_starts) shared_starts_ = kernel.allocate_shared(b_.getI1Type(), Tile::kSlots);
    for (const Dtype part : options_.state())
      mailboxes_.push_back(kernel.allocate_shared(held_type(type_of(part)), kCustomThreads));
  }

  void emit() {
    const Expr width_bits = options_.tiles.width_bits;
    const Expr first = tile_.chunk() * options_.chunk_tiles;
    const Expr end = (first + options_.chunk_tiles).min(((terms_.length() - 1) >> width_bits) + 1);
    const State start = options_.takes_totals ? earlier_chunks() : combiner_.neutral();
    const State total = emit_loop(b_, first, end, 1, start, [&](Value number, const State& carry) {
      return scan_tile(kernel_.expr(number) << width_bits, carry);
    });
    if (!options_.gives_totals) return;
    emit_if(b_, (member_ == 0) & tile_.has_line(line_), [&] {
      for (auto [part, totals] : llvm::zip(total, kernel_.tensors().take_back(total.size())))
        kernel_.store(part, totals.at(tile_.position(totals, line_, tile_.chunk())));
    });
  }

 private:
  struct Scanned {
    /// Of the members before this one, and of them all.
    State before;
    State total;
  };

  mlir::Type type_of(Dtype dtype) const { return ir::element_type(b_.getContext(), dtype); }

  void post(const State& state) const {
    for (auto [part, mailbox] : llvm::zip(state, mailboxes_))
      kernel_.store(part, mailbox.at(thread_));
    kernel_.synchronize();
  }

  State posted_by(Expr member) const {
    State state;
    for (const Array& mailbox : mailboxes_)
      state.push_back(kernel_.load(mailbox.at(thread_ - member_ + member)));
    return state;
  }

  /// Each round doubles how far back the members' states reach. A barrier must come between two
  /// calls.
  Scanned scan_members(const State& own) const {
    post(own);
    emit_loop(b_, member_bits_.like(0), member_bits_, 1, own, [&](Value round, const State& near) {
      const Expr partner = member_ - (member_.like(1) << round);
      const State both = combiner_.combine(posted_by(partner.max(0)), near);
      State far = Combiner::select(partner < 0, near, both);
      kernel_.synchronize();
      post(far);
      return far;
    });
    return {.before = Combiner::select(member_ == 0, combiner_.neutral(),
                                       posted_by((member_ - 1).max(0))),
            .total = posted_by(members_ - 1)};
  }

  State earlier_chunks() const {
    const llvm::ArrayRef<Lines> totals = kernel_.tensors().drop_back().take_back(mailboxes_.size());
    const Expr share = tile_.chunk().ceil_div(members_.wide());
    const Expr first = share * member_.wide();
    const Expr end = tile_.has_line(line_).select((first + share).min(tile_.chunk()), 0);
    const State own =
        emit_loop(b_, first, end, 1, combiner_.neutral(), [&](Value chunk, const State& so_far) {
          State next;
          for (const Lines& part : totals)
            next.push_back(kernel_.load(part.at(tile_.position(part, line_, first.like(chunk)))));
          return combiner_.combine(so_far, next);
        });
    return scan_members(own).total;
  }

  Expr is_real(Tile::Place place, Expr first_step) const {
    return tile_.has_line(place.line) & (first_step + place.step.wide() < terms_.length());
  }

  /// What lies past the end of a line comes after every result, so it may be anything.
  void load_tile(const Lines& tensor, const Array& shared, Expr first_step) const {
    llvm::SmallVector<std::pair<Expr, Expr>> loaded;
    for (const Tile::Place& place : tile_.moved(tensor)) {
      const Expr position = tile_.position(tensor, place.line, first_step + place.step.wide());
      // A load that has no branch around it need not wait for the one before.
      const Expr element =
          kernel_.load(tensor.at(is_real(place, first_step).select(position, tensor.offset)));
      loaded.emplace_back(kernel_.convert(element, shared.type), tile_.slot(place));
    }
    for (const auto& [element, slot] : loaded) kernel_.store(element, shared.at(slot));
  }

  void store_tile(Expr first_step) const {
    const Lines& results = kernel_.tensors().back();
    for (const Tile::Place& place : tile_.moved(results)) {
      emit_if(b_, is_real(place, first_step), [&] {
        const Expr position = tile_.position(results, place.line, first_step + place.step.wide());
        kernel_.store(kernel_.load(shared_terms_.at(tile_.slot(place))), results.at(position));
      });
    }
  }

  State scan_tile(Expr first_step, const State& carry) const {
    load_tile(terms_, shared_terms_, first_step);
    if (options_.has_starts) load_tile(kernel_.tensors()[1], shared_starts_, first_step);
    kernel_.synchronize();

    std::array<State, kThreadElements> own;
    State running;
    for (int k = 0; k < kThreadElements; ++k) {
      const Expr slot = tile_.own_slot(k);
      const Expr starts = options_.has_starts ? kernel_.load(shared_starts_.at(slot)) : Expr();
      own[k] = combiner_.of(kernel_.load(shared_terms_.at(slot)), starts);
      running = k == 0 ? own[k] : combiner_.combine(running, own[k]);
    }
    const Scanned members = scan_members(running);

    if (!options_.gives_totals) {
      running = combiner_.combine(carry, members.before);
      for (int k = 0; k < kThreadElements; ++k) {
        running = combiner_.combine(running, own[k]);
        kernel_.store(kernel_.convert(combiner_.result(running), shared_terms_.type),
                      shared_terms_.at(tile_.own_slot(k)));
      }
      kernel_.synchronize();
      store_tile(first_step);
      kernel_.synchronize();
    }
    return combiner_.combine(carry, members.total);
  }

  CustomKernelBuilder& kernel_;
  LaneBuilder& b_;
  ScanChunks<Expr> options_;
  Combiner combiner_;
  Tile tile_;
  const Lines& terms_;
  Expr thread_;
  Expr member_bits_;
  Expr members_;
  Expr member_;
  Expr line_;
  /// The results replace the terms here.
  Array shared_terms_;
  Array shared_starts_;
  /// For each part of a state, an element for each thread.
  llvm::SmallVector<Array, 3> mailboxes_;
};

}  // namespace

void emit_scan_chunks(CustomKernelBuilder& kernel, Expr piece) {
  // A thread's float64 terms would spill.
  if (kernel.options<ScanChunks>().dtype != kFloat64) kernel.favor_occupancy();
  ChunkScanner(kernel, piece).emit();
}

}  // namespace tarry::lowering::cuda
