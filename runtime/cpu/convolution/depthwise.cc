// A depthwise convolution has no sum over channels, so the channels go in the lanes. For a *tile*
// of places and two vectors of channels, what the windows meet is *staged*: copied with its
// padding, in the dtype of the sums. One microkernel then slides the taps over that, or for the
// weight's gradient the tile of the output.
//
// A group of a few channels would leave a matmul's lanes idle. It is as many depthwise convolutions
// as it has channels, one for each of the microkernel's turns.

#include <array>
#include <cstring>

#include "runtime/cpu/convolution/plans.h"
#include "runtime/cpu/gemm/packer.h"

namespace tarry::runtime::cpu {
namespace {

using graph::Span;
using microkernels::Depthwise;

constexpr int64_t kTileRows = 16;
constexpr int64_t kTileColumns = 64;
constexpr int64_t kMostStagedPixels = 1 << 13;
/// Their sums and one pixel of factors fit in 16 registers.
constexpr int64_t kMostOutputs = 7;
constexpr int64_t kMostTurns = 16;
/// A block of channels is a short run in each pixel, which the processor does not see coming.
constexpr int64_t kRowsAhead = 2;

struct Tile {
  int64_t sample;
  Span rows;
  Span columns;
};

/// The pixels that so many places and taps reach over.
int64_t reach(const Windows::Axis& axis, int64_t places, int64_t taps) {
  return (places - 1) * axis.stride + (taps - 1) * axis.dilation + 1;
}

/// Those of the pixels that some places reach over which are in the image.
Span inside(const Windows::Axis& axis, Span places) {
  const int64_t begin = std::clamp<int64_t>(axis.met_by(places.begin, 0), 0, axis.extent);
  return {begin, std::clamp(axis.met_by(places.end - 1, axis.taps - 1) + 1, begin, axis.extent)};
}

class Stager {
 public:
  /// A staged row is long enough for whole groups of outputs, be they places or taps.
  Stager(MicrokernelLibrary& library, const Windows& windows, Dtype stored, Dtype seen)
      : windows_(windows),
        element_bytes_(graph::info(stored).bytes),
        pixel_bytes_(Depthwise::kVectors * library.unit().bytes),
        width_(width_for(windows)),
        stage_(library.get(microkernels::Stage{
            {.stored = stored, .seen = seen, .packed = graph::widened(seen)}})) {}

  static int64_t outputs_of(int64_t count) { return even_block(count, kMostOutputs); }
  static int64_t rows_for(const Windows& windows) {
    return even_block(windows.axes[1].places, kTileRows);
  }
  static int64_t columns_for(const Windows& windows) {
    const int64_t places = windows.axes[2].places;
    return even_block(places, kTileColumns, outputs_of(places));
  }
  static int64_t width_for(const Windows& windows) {
    const Windows::Axis& across = windows.axes[2];
    return reach(across, columns_for(windows), rounded_up(across.taps, outputs_of(across.taps)));
  }
  static int64_t height_for(const Windows& windows) {
    return reach(windows.axes[1], rows_for(windows), windows.axes[1].taps);
  }

  int64_t row_bytes() const { return width_ * pixel_bytes_; }
  int64_t bytes() const { return height_for(windows_) * row_bytes(); }

  /// Makes the tile's padding, which then serves each of its blocks of channels.
  void pad(const Tile& tile, std::byte* to) const {
    const auto& [unused, down, across] = windows_.axes;
    const Span columns = inside(across, tile.columns);
    const Span rows = length_of(columns) > 0 ? inside(down, tile.rows) : Span();
    int64_t done = 0;
    for (int64_t y = rows.begin; y < rows.end; ++y) {
      const int64_t start = place_of(tile, y, columns.begin);
      std::memset(to + done, 0, start - done);
      done = start + length_of(columns) * pixel_bytes_;
    }
    std::memset(to + done, 0, bytes() - done);
  }

  void stage(const std::byte* source, const Tile& tile, Span channels, std::byte* to) const {
    const auto& [unused, down, across] = windows_.axes;
    const Span rows = inside(down, tile.rows);
    const Span columns = inside(across, tile.columns);
    if (length_of(rows) == 0 || length_of(columns) == 0) return;
    const int64_t first = tile.sample * windows_.sample_step + rows.begin * down.step +
                          columns.begin * across.step + channels.begin;
    stage_({.from = source + first * element_bytes_,
            .from_y_step = down.step * element_bytes_,
            .from_x_step = across.step * element_bytes_,
            .height = length_of(rows),
            .width = length_of(columns),
            .channels = length_of(channels),
            .to = to + place_of(tile, rows.begin, columns.begin),
            .to_y_step = row_bytes(),
            .ahead = kRowsAhead * down.step * element_bytes_});
  }

 private:
  /// Of one of the image's pixels, in the staged tile.
  int64_t place_of(const Tile& tile, int64_t y, int64_t x) const {
    return (y - windows_.axes[1].met_by(tile.rows.begin, 0)) * row_bytes() +
           (x - windows_.axes[2].met_by(tile.columns.begin, 0)) * pixel_bytes_;
  }

  Windows windows_;
  int64_t element_bytes_;
  int64_t pixel_bytes_;
  int64_t width_;
  Linked<microkernels::Stage> stage_;
};

/// What both directions have in common.
class DepthwisePlan : public Plan {
 public:
  int64_t workspace_bytes() const final { return shared_.bytes() + threads_ * own_.bytes(); }

 protected:
  DepthwisePlan(MicrokernelLibrary& library, const ConvolutionShape& shape, const Sweep& sweep,
                int threads)
      : sweep_(sweep),
        down_(sweep.windows.axes[1]),
        across_(sweep.windows.axes[2]),
        threads_(threads),
        dtype_(graph::widened(shape.operand_dtype)),
        turns_(static_cast<int>(shape.channels)),
        channels_(shape.form.groups * turns_),
        pixel_channels_(Depthwise::kVectors * library.unit().lanes(dtype_)),
        pixel_bytes_(Depthwise::kVectors * library.unit().bytes),
        blocks_(count_of(channels_, pixel_channels_)),
        rows_(Stager::rows_for(sweep.windows)),
        columns_(Stager::columns_for(sweep.windows)),
        source_(library, sweep.windows, shape.stored[shape.operands[0]], shape.operand_dtype),
        staged_(own_.add(source_.bytes())) {}

  int64_t tiles() const {
    return sweep_.windows.samples * count_of(down_.places, rows_) *
           count_of(across_.places, columns_);
  }
  Tile tile_at(int64_t number) const {
    const int64_t wide = count_of(across_.places, columns_);
    const int64_t high = count_of(down_.places, rows_);
    return {number / wide / high, block_of(number / wide % high, rows_, down_.places),
            block_of(number % wide, columns_, across_.places)};
  }
  /// A lane's place in its group.
  int64_t round_group(int64_t lane) const { return lane & (turns_ - 1); }
  Span channels_of(int64_t block) const { return block_of(block, pixel_channels_, channels_); }
  std::byte* own_part(std::byte* workspace, int worker) const {
    return workspace + shared_.bytes() + worker * own_.bytes();
  }

  Sweep sweep_;
  Windows::Axis down_;
  Windows::Axis across_;
  int threads_;
  /// That of the sums.
  Dtype dtype_;
  int turns_;
  int64_t channels_;
  int64_t pixel_channels_;
  int64_t pixel_bytes_;
  /// Of channels.
  int64_t blocks_;
  /// Of a tile.
  int64_t rows_;
  int64_t columns_;
  Stager source_;
  Partition shared_;
  Partition own_;
  int64_t staged_;
};

/// Computes the output or the image.
class SlidingTaps final : public DepthwisePlan {
 public:
  SlidingTaps(MicrokernelLibrary& library, const ConvolutionShape& shape, const Sweep& sweep,
              int threads)
      : DepthwisePlan(library, shape, sweep, threads),
        is_backward_(shape.form.computed == graph::Convolution::kImage),
        taps_(shape.taps * turns_),
        tap_bytes_(pitch_for(blocks_ * pixel_bytes_)),
        result_bytes_(graph::info(shape.stored[shape.form.computed]).bytes),
        bias_bytes_(graph::info(shape.result_dtype).bytes),
        outputs_(Stager::outputs_of(across_.places)),
        weight_(library,
                {.stored = shape.stored[graph::Convolution::kWeight],
                 .runs = {.sizes = channels_, .strides = taps_}},
                shape.operand_dtype, dtype_, Packer::Form::Panels, channels_, taps_),
        unstage_(library.get(
            microkernels::Unstage{Finisher::epilogue_of(shape.blank_contraction(), dtype_)})),
        kernel_(library.get(Depthwise{.dtype = dtype_,
                                      .outputs = static_cast<int>(outputs_),
                                      .spacing = across_.stride,
                                      .turns = turns_})),
        sums_(own_.add(columns_ * pixel_bytes_)) {
    shared_.add(rounded_up(taps_, library.unit().lanes(dtype_)) * tap_bytes_);
    scratch_ = shared_.add(weight_.scratch_bytes());
  }

  void run(const Tensors& tensors, std::byte* workspace, ThreadPool& pool) const override {
    weight_.pack(tensors.second, {0, channels_}, {0, taps_}, {workspace, tap_bytes_},
                 workspace + scratch_);
    if (turns_ > 1) {
      pool.share(taps_ / turns_, threads_, [&](int64_t begin, int64_t end, int) {
        for (int64_t tap = begin; tap < end; ++tap)
          order_by_turn(reinterpret_cast<float*>(workspace + tap * turns_ * tap_bytes_));
      });
    }
    pool.share(tiles() * blocks_, threads_, [&](int64_t begin, int64_t end, int worker) {
      std::byte* const own = own_part(workspace, worker);
      for (int64_t piece = begin; piece < end; ++piece) {
        const Tile tile = tile_at(piece / blocks_);
        if (piece == begin || piece % blocks_ == 0) source_.pad(tile, own + staged_);
        convolve(tensors, tile, piece % blocks_, workspace, own);
      }
    });
  }

 private:
  /// One tap is packed with a row for each channel of a group, and a column for each filter. The
  /// microkernel wants a row for each turn, and a column for each channel of the source.
  void order_by_turn(float* tap) const {
    const int64_t step = tap_bytes_ / graph::info(kFloat32).bytes;
    const auto [source_step, result_step] =
        is_backward_ ? std::pair<int64_t, int64_t>(1, step) : std::pair<int64_t, int64_t>(step, 1);
    std::array<std::array<float, kMostTurns>, kMostTurns> square;
    for (float* group = tap; group < tap + channels_; group += turns_) {
      for (int turn = 0; turn < turns_; ++turn) {
        for (int lane = 0; lane < turns_; ++lane)
          square[turn][lane] = group[lane * source_step + round_group(lane + turn) * result_step];
      }
      for (int turn = 0; turn < turns_; ++turn)
        std::copy_n(square[turn].data(), turns_, group + turn * step);
    }
  }

  void convolve(const Tensors& tensors, const Tile& tile, int64_t block, const std::byte* factors,
                std::byte* own) const {
    const Span channels = channels_of(block);
    source_.stage(tensors.first, tile, channels, own + staged_);
    const graph::Layout& places = sweep_.places;
    for (int64_t row = tile.rows.begin; row < tile.rows.end; ++row) {
      kernel_(
          {.image = own + staged_ + (row - tile.rows.begin) * down_.stride * source_.row_bytes(),
           .image_y_step = down_.dilation * source_.row_bytes(),
           .image_x_step = across_.dilation * pixel_bytes_,
           .factors = factors + sweep_.taps.offset * tap_bytes_ + block * pixel_bytes_,
           .factors_y_step = sweep_.taps.strides[1] * tap_bytes_,
           .factors_x_step = sweep_.taps.strides[2] * tap_bytes_,
           .height = down_.taps,
           .width = across_.taps,
           .groups = count_of(length_of(tile.columns), outputs_),
           .sums = own + sums_,
           .turn_step = tap_bytes_});
      const int64_t first = places.offset + tile.sample * places.strides[0] +
                            row * places.strides[2] + tile.columns.begin * places.strides[3] +
                            channels.begin;
      unstage_(
          {.sums = own + sums_,
           .width = length_of(tile.columns),
           .channels = length_of(channels),
           .bias = tensors.bias == nullptr ? nullptr : tensors.bias + channels.begin * bias_bytes_,
           .to = tensors.result + first * result_bytes_,
           .to_x_step = places.strides[3] * result_bytes_,
           .ahead = kRowsAhead * places.strides[2] * result_bytes_});
    }
  }

  bool is_backward_;
  /// Of the whole weight, counted once for each turn. It is packed with a row of channels for each.
  int64_t taps_;
  int64_t tap_bytes_;
  int64_t result_bytes_;
  int64_t bias_bytes_;
  int64_t outputs_;
  Packer weight_;
  Linked<microkernels::Unstage> unstage_;
  Linked<Depthwise> kernel_;
  int64_t sums_;
  int64_t scratch_ = 0;
};

/// The output, as the windows of one tap.
Windows pixels_of(const Sweep& sweep) {
  Windows windows{.samples = sweep.places.sizes[0], .sample_step = sweep.places.strides[0]};
  for (size_t axis = 0; axis < windows.axes.size(); ++axis) {
    const int64_t extent = sweep.places.sizes[axis + 1];
    windows.axes[axis] = {
        .extent = extent, .step = sweep.places.strides[axis + 1], .places = extent};
  }
  return windows;
}

/// Computes the weight. The tiles come in *parts*, each with sums of its own.
class SlidingOutput final : public DepthwisePlan {
 public:
  SlidingOutput(MicrokernelLibrary& library, const ConvolutionShape& shape, const Sweep& sweep,
                int threads)
      : DepthwisePlan(library, shape, sweep, threads),
        stored_(shape.stored[graph::Convolution::kWeight]),
        result_dtype_(shape.result_dtype),
        outputs_(Stager::outputs_of(across_.taps)),
        turn_bytes_(rounded_up(across_.taps, outputs_) * pixel_bytes_),
        row_bytes_(turns_ * turn_bytes_),
        block_bytes_(down_.taps * row_bytes_),
        tiles_in_part_(count_of(tiles(), count_of(kMostParts, std::min<int64_t>(turns_, blocks_)))),
        parts_(count_of(tiles(), tiles_in_part_)),
        blocks_at_once_(count_of(kBlocksAtOnce, turns_)),
        output_(library, pixels_of(sweep), shape.stored[graph::Convolution::kOutput],
                shape.operand_dtype),
        kernel_(library.get(Depthwise{.dtype = dtype_,
                                      .outputs = static_cast<int>(outputs_),
                                      .spacing = across_.dilation,
                                      .turns = turns_,
                                      .turns_factors = true})),
        add_(library.get(
            microkernels::Epilogue{.stored = dtype_, .seen = dtype_, .accumulates = true})),
        factors_(own_.add(output_.bytes())) {
    shared_.add(parts_ * blocks_ * block_bytes_);
  }

  void run(const Tensors& tensors, std::byte* workspace, ThreadPool& pool) const override {
    const int64_t chunks = count_of(blocks_, blocks_at_once_);
    pool.share(parts_ * chunks, threads_, [&](int64_t begin, int64_t end, int worker) {
      for (int64_t piece = begin; piece < end; ++piece) {
        const Span tiles = block_of(piece / chunks, tiles_in_part_, this->tiles());
        const Span blocks = block_of(piece % chunks, blocks_at_once_, blocks_);
        std::byte* const sums = workspace + piece / chunks * blocks_ * block_bytes_;
        std::memset(sums + blocks.begin * block_bytes_, 0, length_of(blocks) * block_bytes_);
        std::byte* const own = own_part(workspace, worker);
        for (int64_t number = tiles.begin; number < tiles.end; ++number) {
          const Tile tile = tile_at(number);
          source_.pad(tile, own + staged_);
          for (int64_t block = blocks.begin; block < blocks.end; ++block)
            correlate(tensors, tile, block, sums + block * block_bytes_, own);
        }
      }
    });
    pool.share(blocks_, threads_, [&](int64_t begin, int64_t end, int) {
      for (int64_t block = begin; block < end; ++block)
        finish(workspace + block * block_bytes_, channels_of(block), tensors.result);
    });
  }

 private:
  /// With more turns the sums take more room, so the threads share out blocks rather than parts.
  static constexpr int64_t kMostParts = 16;
  static constexpr int64_t kBlocksAtOnce = 8;
  /// Of a tile, in one chain of additions.
  static constexpr int64_t kRowsInChain = 4;

  void correlate(const Tensors& tensors, const Tile& tile, int64_t block, std::byte* sums,
                 std::byte* own) const {
    source_.stage(tensors.first, tile, channels_of(block), own + staged_);
    output_.stage(tensors.second, tile, channels_of(block), own + factors_);
    for (int64_t row = 0; row < length_of(tile.rows); row += kRowsInChain) {
      for (int64_t tap = 0; tap < down_.taps; ++tap) {
        kernel_({.image = own + staged_ +
                          (row * down_.stride + tap * down_.dilation) * source_.row_bytes(),
                 .image_y_step = down_.stride * source_.row_bytes(),
                 .image_x_step = across_.stride * pixel_bytes_,
                 .factors = own + factors_ + row * output_.row_bytes(),
                 .factors_y_step = output_.row_bytes(),
                 .factors_x_step = pixel_bytes_,
                 .height = std::min(kRowsInChain, length_of(tile.rows) - row),
                 .width = length_of(tile.columns),
                 .groups = count_of(across_.taps, outputs_),
                 .sums = sums + tap * row_bytes_,
                 .adds = 1,
                 .turn_step = turn_bytes_});
      }
    }
  }

  void finish(std::byte* sums, Span channels, std::byte* weight) const {
    const graph::DtypeInfo& from = graph::info(dtype_);
    const graph::DtypeInfo& to = graph::info(stored_);
    for (int64_t part = 1; part < parts_; ++part)
      add_({.sums = sums + part * blocks_ * block_bytes_,
            .rows = &sums,
            .count = 1,
            .length = block_bytes_ / from.bytes});
    weight += channels.begin * down_.taps * across_.taps * turns_ * to.bytes;
    const graph::Layout taps{.sizes = {down_.taps, across_.taps},
                             .strides = {row_bytes_, pixel_bytes_}};
    for (int64_t filter = 0; filter < length_of(channels); ++filter) {
      const int64_t first = filter - round_group(filter);
      graph::for_each_position(taps, [&](int64_t tap) {
        for (int64_t lane = first; lane < first + turns_; ++lane) {
          const graph::Word sum =
              from.load(sums + tap + round_group(filter - lane) * turn_bytes_ + lane * from.bytes);
          to.store(std::exchange(weight, weight + to.bytes),
                   stored_ == result_dtype_ ? sum : graph::rounded(sum, result_dtype_));
        }
      });
    }
  }

  Dtype stored_;
  Dtype result_dtype_;
  int64_t outputs_;
  /// Of the sums for a row of taps in one turn and in all, and for all of a block of channels.
  int64_t turn_bytes_;
  int64_t row_bytes_;
  int64_t block_bytes_;
  int64_t tiles_in_part_;
  int64_t parts_;
  int64_t blocks_at_once_;
  Stager output_;
  Linked<Depthwise> kernel_;
  Linked<microkernels::Epilogue> add_;
  int64_t factors_;
};

/// Whether its groups can lie side by side in the lanes.
bool shares_vectors(const microkernels::VectorUnit& unit, const ConvolutionShape& shape) {
  // All of a result's terms are added in one chain, where a matmul would be more exact.
  constexpr int64_t kMostTerms = 256;
  if (shape.channels != shape.filters) return false;
  return shape.channels == 1 || (graph::widened(shape.operand_dtype) == kFloat32 &&
                                 std::min(unit.lanes(kFloat32), kMostTurns) % shape.channels == 0 &&
                                 shape.channels * shape.taps <= kMostTerms);
}

}  // namespace

std::unique_ptr<Plan> plan_depthwise(MicrokernelLibrary& library, const ConvolutionShape& shape,
                                     const Sweep& sweep, int threads) {
  if (!shares_vectors(library.unit(), shape) || shape.form.groups == 1 || shape.form.rank() > 2 ||
      Stager::width_for(sweep.windows) > kMostStagedPixels / Stager::height_for(sweep.windows))
    return nullptr;
  if (shape.form.computed == graph::Convolution::kWeight)
    return std::make_unique<SlidingOutput>(library, shape, sweep, threads);
  return std::make_unique<SlidingTaps>(library, shape, sweep, threads);
}

}  // namespace tarry::runtime::cpu
