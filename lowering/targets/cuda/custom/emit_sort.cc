// A merge sort, in which every thread makes eight entries of a merged run. It finds where they
// start in the two runs by a binary search along the *merge path*, and then merges on its own:
//
//   first    1 4 5 | 9 ...           the first 5 of the result are 3 of one run and 2 of the other,
//   second   2 7 | 8 ...             so the thread that makes the next starts at the bars
//
// A tile is sorted so in shared memory, from runs that each thread sorts in its registers. Longer
// runs are merged a tile of the result at a time, which the same search finds in global memory.
//
// A top-k cuts every run to about k, so the work halves with each round of merges.
//
// A key with its position is unique, so any merge is stable. Unlike a radix sort, the same two
// kernels then serve short rows, long ones and top-k, with no atomics.

#include "lowering/targets/cuda/custom/emitters.h"
#include "lowering/targets/cuda/custom/entries.h"
#include "lowering/targets/cuda/custom/tile.h"

namespace tarry::lowering::cuda {
namespace {

using mlir::Value;

/// Two runs, of which the second follows the first.
struct Runs {
  Expr begin;
  Expr middle;
  Expr end;
};

/// What both kernels do with entries.
class Merger {
 protected:
  Merger(CustomKernelBuilder& kernel, const Tiles<Expr>& tiles, Expr piece, bool is_wide)
      : kernel_(kernel),
        entries_(kernel, is_wide),
        tile_(kernel, tiles, piece),
        shared_(kernel.allocate_shared(kernel.b.getI64Type(), Tile::kSlots * entries_.words())) {}

  Elements shared(Expr slot) const { return entries_.at(shared_, slot * entries_.words()); }
  Expr load_shared(Expr index) const { return kernel_.load(shared(Tile::slot(index))); }
  void store_own(const Carried& own) const {
    for (int k = 0; k < kThreadElements; ++k) kernel_.store(own[k], shared(tile_.own_slot(k)));
  }

  Elements entry_of(const Lines& tensor, Expr line, Expr step) const {
    return entries_.at(tensor, tile_.position(tensor, line, step * entries_.words()));
  }

  void give(Expr entry, Expr line, Expr step, bool gives_entries) const {
    const Lines& result = kernel_.tensors().back();
    if (gives_entries) return kernel_.store(entry, entry_of(result, line, step));
    kernel_.store(entries_.position(entry), result.at(tile_.position(result, line, step)));
  }

  /// Where the first run has got to, once `merged` entries have been taken from the two.
  Expr split(const Runs& runs, Expr merged, llvm::function_ref<Expr(Expr)> load) const {
    const Expr last = runs.begin + runs.middle + merged - 1;
    return kernel_.partition_point(runs.begin + (merged - (runs.end - runs.middle)).max(0),
                                   (runs.begin + merged).min(runs.middle), [&](Expr index) {
                                     return entries_.precedes(load(index), load(last - index));
                                   });
  }

  /// The entries that come after the first `merged` of two runs in shared memory, or padding.
  Carried merge(const Runs& runs, Expr merged) const {
    const auto head = [&](Expr index, Expr end) {
      return (index < end).select(load_shared(index), entries_.padding());
    };
    Expr left = split(runs, merged, [&](Expr index) { return load_shared(index); });
    Expr right = runs.begin + runs.middle + merged - left;
    Expr left_head = head(left, runs.middle);
    Expr right_head = head(right, runs.end);
    Carried own;
    for (int k = 0; k < kThreadElements; ++k) {
      const Expr is_left = entries_.precedes(left_head, right_head);
      own.push_back(is_left.select(left_head, right_head));
      const Expr index = is_left.select(left, right) + 1;
      const Expr next = head(index, is_left.select(runs.middle, runs.end));
      left = is_left.select(index, left);
      right = is_left.select(right, index);
      left_head = is_left.select(next, left_head);
      right_head = is_left.select(right_head, next);
    }
    return own;
  }

  CustomKernelBuilder& kernel_;
  Entries entries_;
  Tile tile_;
  Array shared_;
};

class TileSorter : Merger {
 public:
  TileSorter(CustomKernelBuilder& kernel, const SortTiles<Expr>& options, Expr piece)
      : Merger(kernel, options.tiles, piece, options.is_wide),
        options_(options),
        source_(kernel.tensors().front()),
        run_bits_(options.run_bits.narrow()),
        first_step_(tile_.chunk() << options.tiles.width_bits) {
    const Expr length = options.takes_entries ? entries_.count(source_) : source_.length();
    steps_ = (length - first_step_).min(tile_.width().wide()).narrow();
  }

  void emit() {
    load_tile();
    kernel_.synchronize();
    store_own(sorted_own());
    emit_loop(kernel_.b, run_bits_.like(kThreadBits), tile_.width_bits(), 1, {},
              [&](Value round, Carried none) {
                merge_round(kernel_.expr(round));
                return none;
              });
    kernel_.synchronize();
    store_tile();
    kernel_.synchronize();
  }

 private:
  /// A signed integer that has the element's place in the order.
  Expr key_of(Expr element) const {
    LaneBuilder& b = kernel_.b;
    Expr key = element;
    if (!element.type().isInteger()) {
      const unsigned width = element.type().getIntOrFloatBitWidth();
      const Expr bits = element.like(
          mlir::arith::BitcastOp::create(b, b.getIntegerType(width), element).getResult());
      const Expr magnitude = bits & llvm::maxIntN(width);
      key = (element != element)
                .select(bits.like(llvm::maxIntN(width)),
                        (bits < 0).select(magnitude.map(graph::Op::Neg), magnitude));
    }
    key = kernel_.convert(key, b.getI64Type());
    if (options_.clamps) key = (key < 0).select(options_.bound, key.min(options_.bound));
    return options_.descending ? ~key : key;
  }

  void load_tile() const {
    llvm::SmallVector<std::pair<Expr, Expr>> loaded;
    for (const Tile::Place& place : tile_.moved(source_)) {
      const Expr is_real = tile_.has_line(place.line) & (place.step < steps_);
      // A load that has no branch around it need not wait for the one before.
      const Expr line = is_real.select(place.line, 0);
      const Expr step = first_step_ + is_real.select(place.step, 0).wide();
      const Expr entry =
          options_.takes_entries
              ? kernel_.load(entry_of(source_, line, step))
              : entries_.make(key_of(kernel_.load(source_.at(tile_.position(source_, line, step)))),
                              step);
      loaded.emplace_back(is_real.select(entry, entries_.padding()), tile_.slot(place));
    }
    for (const auto& [entry, slot] : loaded) kernel_.store(entry, shared(slot));
  }

  /// By Batcher's odd-even network.
  Carried sorted_own() const {
    std::array<Expr, kThreadElements> own;
    for (int k = 0; k < kThreadElements; ++k) own[k] = kernel_.load(shared(tile_.own_slot(k)));
    for (int run = 1; run < kThreadElements; run *= 2) {
      for (int gap = run; gap > 0; gap /= 2) {
        for (int low = 0, high = gap; high < kThreadElements; ++low, ++high) {
          const bool is_first_of_pair = ((low & gap) == 0) == (gap == run);
          if (!is_first_of_pair || low / (2 * run) != high / (2 * run)) continue;
          const Expr is_in_order = entries_.precedes(own[low], own[high]);
          std::tie(own[low], own[high]) = std::pair(is_in_order.select(own[low], own[high]),
                                                    is_in_order.select(own[high], own[low]));
        }
      }
    }
    return Carried(own.begin(), own.end());
  }

  /// Merges the runs that stand for `2 ** round` elements each. Runs that are cut short close up,
  /// so the threads that still have work are whole warps.
  void merge_round(Expr round) const {
    const Expr from_bits = round.min(run_bits_);
    const Expr to_bits = (round + 1).min(run_bits_);
    const Expr first = kernel_.thread() * kThreadElements;
    const Expr pair = first >> to_bits;
    const Expr has_work = pair < (pair.like(kTileElements / 2) >> round);
    const Expr begin = pair << (from_bits + 1);
    const Expr run = pair.like(1) << from_bits;

    kernel_.synchronize();
    const Carried own =
        emit_if(kernel_.b, has_work, Carried(kThreadElements, entries_.padding()), [&] {
          return merge({.begin = begin, .middle = begin + run, .end = begin + run + run},
                       first - (pair << to_bits));
        });
    kernel_.synchronize();
    emit_if(kernel_.b, has_work, [&] { store_own(own); });
  }

  void store_tile() const {
    const Expr count = steps_.min(options_.kept.narrow());
    for (const Tile::Place& place : tile_.moved(kernel_.tensors().back())) {
      emit_if(kernel_.b, tile_.has_line(place.line) & (place.step < count), [&] {
        give(load_shared((place.line << run_bits_) + place.step), place.line,
             tile_.chunk() * options_.kept + place.step.wide(), options_.gives_entries);
      });
    }
  }

  SortTiles<Expr> options_;
  const Lines& source_;
  Expr run_bits_;
  Expr first_step_;
  /// How many of the tile's steps its lines have.
  Expr steps_;
};

class RunMerger : Merger {
 public:
  RunMerger(CustomKernelBuilder& kernel, const MergeRuns<Expr>& options, Expr piece)
      : Merger(kernel, options.tiles, piece, options.is_wide),
        options_(options),
        source_(kernel.tensors().front()),
        thread_(kernel.thread()),
        line_(thread_.like(0)) {}

  void emit() {
    const Expr pair_tiles = options_.kept.ceil_div(kTileElements);
    const Expr pair = tile_.chunk() / pair_tiles;
    const Expr length = entries_.count(source_);
    const Expr begin = pair * options_.run * 2;
    const Runs runs{.begin = begin,
                    .middle = (begin + options_.run).min(length),
                    .end = (begin + options_.run * 2).min(length)};
    const Expr merged = tile_.chunk() % pair_tiles * kTileElements;
    const Expr count = ((runs.end - begin).min(options_.kept) - merged).min(kTileElements);

    const Runs parts = load_parts(runs, merged, count);
    kernel_.synchronize();
    const Carried own = merge(parts, (thread_ * kThreadElements).min(parts.end));
    kernel_.synchronize();
    store_own(own);
    kernel_.synchronize();
    for (int k = 0; k < kThreadElements; ++k) {
      const Expr index = thread_ + k * kCustomThreads;
      emit_if(kernel_.b, index < parts.end, [&] {
        give(load_shared(index), line_, pair * options_.kept + merged + index.wide(),
             options_.gives_entries);
      });
    }
  }

 private:
  Expr load(Expr step) const { return kernel_.load(entry_of(source_, line_, step)); }

  /// Brings into shared memory the parts of two runs that make `count` entries after `merged`.
  Runs load_parts(const Runs& runs, Expr merged, Expr count) const {
    const Array splits = kernel_.allocate_shared(kernel_.b.getI64Type(), 2);
    emit_if(kernel_.b, thread_ < 2, [&] {
      kernel_.store(split(runs, merged + thread_.wide() * count, [&](Expr i) { return load(i); }),
                    splits.at(thread_));
    });
    kernel_.synchronize();
    const Expr left = kernel_.load(splits.at(thread_.like(0)));
    const Expr right = runs.begin + runs.middle + merged - left;
    const Runs parts{.begin = thread_.like(0),
                     .middle = (kernel_.load(splits.at(thread_.like(1))) - left).narrow(),
                     .end = count.narrow()};

    std::array<Expr, kThreadElements> loaded;
    for (int k = 0; k < kThreadElements; ++k) {
      const Expr index = (thread_ + k * kCustomThreads).min(parts.end - 1);
      loaded[k] =
          load((index < parts.middle).select(left, right - parts.middle.wide()) + index.wide());
    }
    for (int k = 0; k < kThreadElements; ++k)
      kernel_.store(loaded[k], shared(Tile::slot(thread_ + k * kCustomThreads)));
    return parts;
  }

  MergeRuns<Expr> options_;
  const Lines& source_;
  Expr thread_;
  /// The tile has this one.
  Expr line_;
};

}  // namespace

void emit_sort_tiles(CustomKernelBuilder& kernel, Expr piece) {
  const auto options = kernel.options<SortTiles>();
  // A thread's wide entries would spill.
  if (!options.is_wide) kernel.favor_occupancy();
  TileSorter(kernel, options, piece).emit();
}

void emit_merge_runs(CustomKernelBuilder& kernel, Expr piece) {
  kernel.favor_occupancy();
  RunMerger(kernel, kernel.options<MergeRuns>(), piece).emit();
}

}  // namespace tarry::lowering::cuda
