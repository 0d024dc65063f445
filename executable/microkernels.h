// The inner loops of the CPU's matmuls and convolutions. A thunk describes the ones that it needs,
// and the compiler generates them for the processor. None depends on a tensor's sizes.
//
// A *unit* is what one lane of a sum takes of an operand in one step: an element, or two of
// bfloat16 that follow each other in depth. A *panel* is a few vectors of units side by side, for
// each step of the depth. All steps between addresses are in bytes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include <fmt/format.h>

#include "graph/dtype_table.h"

namespace tarry::microkernels {

/// Of the processor's caches.
inline constexpr int64_t kLineBytes = 64;

/// What the microkernels know of a processor.
struct VectorUnit {
  int64_t bytes = 0;
  int registers = 0;
  bool fuses_multiply_add = false;
  bool converts_float16 = false;
  /// Whether it multiplies pairs of bfloat16, and faster than it would two float32s.
  bool multiplies_pairs = false;
  /// Intel's AMX multiplies squares of such pairs, a vector on each side.
  bool has_amx = false;

  /// With it, a mask is cheap for lanes of any size, and vectors convert to and from int64.
  bool has_avx512() const { return bytes == 64; }

  /// The dtype that operands of `dtype` are multiplied in, by vectors and by a tile.
  Dtype packed_for_vectors(Dtype dtype) const {
    return dtype == kBFloat16 && multiplies_pairs ? dtype : graph::widened(dtype);
  }
  Dtype packed(Dtype dtype) const { return uses_amx(dtype) ? dtype : packed_for_vectors(dtype); }
  bool uses_amx(Dtype packed) const { return has_amx && packed == kBFloat16; }

  int64_t lanes(Dtype packed) const { return bytes / unit_bytes(packed); }
  /// Of the usual tile.
  int tile_rows(Dtype packed) const { return uses_amx(packed) ? 32 : 6; }
  int panel_vectors(Dtype packed) const { return uses_amx(packed) ? 2 : registers / 8; }
  /// A tile takes the depth in multiples of so many elements.
  int64_t depth_step(Dtype packed) const {
    return (uses_amx(packed) ? lanes(packed) : 1) * unit_elements(packed);
  }
  /// A tile fetches from its hints once in so many steps of the depth.
  int64_t steps_per_hint(Dtype packed) const { return uses_amx(packed) ? 8 : 4; }

  static int64_t unit_bytes(Dtype packed) { return graph::info(graph::widened(packed)).bytes; }
  static int64_t unit_elements(Dtype packed) { return packed == kBFloat16 ? 2 : 1; }
};

/// How elements in memory become units.
struct Conversion {
  Dtype stored = kFloat32;
  /// They are rounded to this on the way, if they are stored in a wider dtype.
  Dtype seen = kFloat32;
  Dtype packed = kFloat32;

  std::string name() const {
    return fmt::format("{}_{}_{}", graph::info(stored).short_name, graph::info(seen).short_name,
                       graph::info(packed).short_name);
  }
};

/// Writes finished sums to the rows of a result.
struct Epilogue {
  Dtype stored = kFloat32;
  /// What they are rounded to, and the bias's dtype.
  Dtype seen = kFloat32;
  bool has_bias = false;
  bool accumulates = false;
  /// Whether it may take subnormal bfloat16s for zero, as the instruction that made the sums does.
  bool flushes = false;

  struct Arguments {
    const std::byte* sums;
    int64_t sums_step;
    const std::byte* bias;
    std::byte* const* rows;
    int64_t count;
    int64_t length;
  };

  std::string name() const {
    return fmt::format("epilogue_{}_{}_{:d}{:d}{:d}", graph::info(stored).short_name,
                       graph::info(seen).short_name, has_bias, accumulates, flushes);
  }
};

/// Memory that is needed soon.
struct Runs {
  const std::byte* first = nullptr;
  int64_t step = 0;
  int64_t count = 0;
  /// Of each.
  int64_t bytes = 0;
};

/// Tiles fetch these while they multiply, and use them up as they go.
struct Hints {
  /// What is fetched at once.
  static constexpr int64_t kBytes = 128;

  /// The first of some, which end with one whose count is zero.
  Runs* runs;
  /// Of the first run.
  int64_t bytes_done = 0;
};

/// The sums of a few rows of lhs with each of some panels of rhs, which it keeps in registers.
///
/// With AMX, it does not convert, jump or finish, and adds straight to the sums, a vector of units
/// at a time. Both operands must have zeros from the depth's end to the end of that vector.
struct Tile {
  Dtype packed = kFloat32;
  int rows = 0;
  int vectors = 0;
  /// Set if rhs is not packed, and is converted as it is read.
  std::optional<Conversion> converts;
  /// Whether each row of lhs starts at an address of its own, and is made of runs that lie apart.
  bool jumps = false;
  /// Whether lhs is transposed: its rows lie side by side, and `lhs_step` goes along the depth.
  bool is_transposed = false;
  /// Set if it finishes its sums, and writes them to the result from its registers. It then uses
  /// `sums` only if it `adds`.
  std::optional<Epilogue> epilogue;

  int hints_at_once = 1;
  /// The most additions that follow one another in a register.
  int64_t chain = usual_chain(packed);

  /// At twice this, GPT-2's logits in float32 stray by more than 1e-3.
  static int64_t usual_chain(Dtype packed) { return packed == kBFloat16 ? 1024 : 128; }

  struct Arguments {
    /// It does this for so many groups of rows, one below the other.
    int64_t strips = 1;
    const std::byte* lhs;
    int64_t lhs_step;
    /// In place of those two, if it jumps: each row's address, and the units from there to each
    /// run.
    const std::byte* const* lhs_rows;
    const int64_t* run_offsets;
    /// In units. It divides the depth, and is no longer than a chain.
    int64_t run;
    const std::byte* rhs;
    int64_t rhs_step;
    int64_t panels;
    int64_t panel_step;
    /// In units.
    int64_t depth;
    std::byte* sums;
    int64_t sums_step;
    int64_t sums_ahead;
    /// Zero to overwrite the sums.
    int64_t adds;
    /// For the epilogue: each row's address, with a strip more, and the first panel's column.
    std::byte* const* result_rows;
    int64_t column;
    const std::byte* bias;
    Hints* hints;
  };

  std::string name() const {
    return fmt::format("tile_{}_{}x{}x{}_{}{}{}{}{}", graph::info(packed).short_name, rows, vectors,
                       chain, hints_at_once, converts ? "_of_" + converts->name() : "",
                       jumps ? "_jumping" : "", is_transposed ? "_transposed" : "",
                       epilogue ? "_" + epilogue->name() : "");
  }
};

/// The dot products of a few packed rows with each row of an operand that is read where it lies.
struct Dots {
  Conversion others;
  int rows = 0;
  /// How many of the others it takes at once. It writes sums for a whole number of those.
  int width = 0;

  struct Arguments {
    const std::byte* rows;
    int64_t rows_step;
    const std::byte* others;
    int64_t others_step;
    int64_t count;
    /// In elements.
    int64_t depth;
    std::byte* sums;
    int64_t sums_row_step;
    int64_t sums_other_step;
    int64_t adds;
  };

  std::string name() const { return fmt::format("dots_{}_{}x{}", others.name(), rows, width); }
};

/// For a depthwise convolution, lane by lane over *pixels* of kVectors vectors:
///
///   sums[i] = the sum over y and x of image[y, x, i * spacing] * factors[y, x]
///
/// Where a few neighbouring channels make a group, it does that once for each *turn*. In turn t,
/// each lane of the image goes with the lane that lies t further on, counting round the group. That
/// is a lane of the sums, or else of the factors.
struct Depthwise {
  static constexpr int kVectors = 2;

  Dtype dtype = kFloat32;
  int outputs = 0;
  /// In pixels.
  int64_t spacing = 1;
  /// As many as a group has channels. They divide the lanes.
  int turns = 1;
  /// If so, the turns rotate the same factors, and each has its own sums. Otherwise they rotate the
  /// same sums, and each has its own factors.
  bool turns_factors = false;

  struct Arguments {
    const std::byte* image;
    int64_t image_y_step;
    int64_t image_x_step;
    const std::byte* factors;
    int64_t factors_y_step;
    int64_t factors_x_step;
    int64_t height;
    int64_t width;
    /// It does this for so many groups of outputs, one after the other.
    int64_t groups;
    std::byte* sums;
    int64_t adds;
    /// From one turn's own sums or factors to the next one's.
    int64_t turn_step;
  };

  std::string name() const {
    return fmt::format("depthwise_{}_{}_{}_{}{}", graph::info(dtype).short_name, outputs, spacing,
                       turns, turns_factors ? "_of_factors" : "");
  }
};

/// Converts a run of channels in each pixel of a rectangle, to the pixels that Depthwise reads.
struct Stage {
  Conversion conversion;

  struct Arguments {
    const std::byte* from;
    int64_t from_y_step;
    int64_t from_x_step;
    int64_t height;
    int64_t width;
    int64_t channels;
    std::byte* to;
    int64_t to_y_step;
    /// It fetches what lies so far on from all that it reads.
    int64_t ahead;
  };

  std::string name() const { return "stage_" + conversion.name(); }
};

/// Writes a row of the pixels that Depthwise has summed to a run of channels in each of a result's.
struct Unstage {
  Epilogue epilogue;

  struct Arguments {
    const std::byte* sums;
    int64_t width;
    int64_t channels;
    const std::byte* bias;
    std::byte* to;
    int64_t to_x_step;
    /// It fetches what lies so far on from all that it writes.
    int64_t ahead;
  };

  std::string name() const { return "unstage_" + epilogue.name(); }
};

/// Converts runs of elements to rows of units, in panels. Zeros fill a row's last vector.
struct Pack {
  Conversion conversion;
  /// Whether a unit's two elements lie in two runs, which then make one row.
  bool interleaves = false;

  struct Arguments {
    const std::byte* const* runs;
    int64_t rows;
    /// In elements.
    int64_t length;
    std::byte* to;
    int64_t row_step;
    int64_t panel_step;
  };

  std::string name() const {
    return fmt::format("{}_{}", interleaves ? "interleave" : "pack", conversion.name());
  }
};

/// Turns squares of units, a vector on each side, that lie side by side into ones that are stacked.
struct Transpose {
  int64_t unit_bytes = 0;

  struct Arguments {
    const std::byte* from;
    int64_t from_step;
    std::byte* to;
    int64_t to_step;
    int64_t squares;
  };

  std::string name() const { return fmt::format("transpose_{}", unit_bytes); }
};

/// One of Winograd's transforms for F(2x2, 3x3), between squares of float32 pixels and their
/// points.
struct Winograd {
  static constexpr int64_t kPoints = 16;
  /// Its value is the side of a square.
  enum Square : uint8_t { kOutputs = 2, kTaps = 3, kImage = 4 };

  Square square = kImage;
  bool to_points = true;

  struct Arguments {
    /// Of each square, row by row.
    const std::byte* const* pixels;
    int64_t squares;
    int64_t channels;
    /// They have room for whole vectors.
    std::byte* points;
    int64_t point_step;
    int64_t square_step;
    /// From points: it is added to each pixel, and a NaN to `*check` if a pixel is not finite.
    const std::byte* bias;
    float* check;
  };

  std::string name() const {
    return fmt::format("winograd_{}_{:d}", static_cast<int>(square), to_points);
  }
};

/// All that attention does between its matmuls, for rows of scores in float32. graph/attention.h
/// defines it.
struct Softmax {
  static constexpr int kVectors = 2;

  /// What the shares and the slopes are rounded to, and then stored as.
  Dtype seen = kFloat32;
  Dtype packed = kFloat32;
  std::optional<Dtype> mask;
  bool drops = false;
  bool backward = false;

  struct Arguments {
    int64_t rows;
    /// The first row sees so many keys, and each next one `growth` more, up to `keys`.
    int64_t seen_keys;
    int64_t growth;
    int64_t keys;
    /// Of all the rows that it writes, which is a multiple of kVectors vectors.
    int64_t length;
    /// Both are overwritten, the gradients of the dropped shares by those of the masked scores.
    std::byte* scores;
    std::byte* gradients;
    int64_t scores_step;
    const std::byte* mask;
    int64_t mask_step;
    /// After dropout, and the gradients of the scores.
    std::byte* shares;
    std::byte* slopes;
    int64_t shares_step;
    const std::byte* scale;
    const std::byte* rate;
    const std::byte* seed;
    const std::byte* counter;
    /// Of the first row's first score, among all of the call's.
    int64_t position;
  };

  std::string name() const {
    return fmt::format("softmax_{}_{}_{}_{:d}{:d}", graph::info(seen).short_name,
                       graph::info(packed).short_name,
                       mask ? graph::info(*mask).short_name : "none", drops, backward);
  }
};

using Microkernel = std::variant<Tile, Dots, Depthwise, Stage, Unstage, Softmax, Pack, Transpose,
                                 Epilogue, Winograd>;

inline std::string name_of(const Microkernel& kernel) {
  return std::visit([](const auto& each) { return each.name(); }, kernel);
}

/// For one processor. Any thread may use it.
class Generator {
 public:
  virtual ~Generator() = default;

  virtual const VectorUnit& unit() const = 0;
  /// For each an object file, whose one function has its name and takes its Arguments.
  virtual std::vector<std::string> generate(std::span<const Microkernel> kernels) = 0;
};

}  // namespace tarry::microkernels
