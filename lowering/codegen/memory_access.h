#pragma once

#include "lowering/codegen/lane_builder.h"

namespace tarry::lowering {

/// Elements behind a plain pointer, for one lane or for several.
struct Elements {
  mlir::Value pointer;
  mlir::Type type;
  /// Counts elements. A vector gives each lane its own; a scalar is the first of `consecutive`.
  mlir::Value position;
  /// Zero for a single element.
  int consecutive = 0;
  /// Whether the position is a multiple of `consecutive`.
  bool aligned = false;
  /// The lanes that may touch memory, or null for all of them. A scalar goes for every lane.
  mlir::Value mask;
  /// From one of `consecutive` to the next. Only a CPU has another than one: see is_short_step().
  int64_t step = 1;
};

/// Whether a CPU reaches elements that are so far apart by whole vectors and a shuffle.
constexpr bool is_short_step(int64_t step) { return step >= -1 && step <= 4; }

/// A lane that is masked off reads zero.
mlir::Value emit_load(LaneBuilder& b, const Elements& from);
void emit_store(LaneBuilder& b, mlir::Value value, const Elements& to);

/// Stores or adds the lanes of a vector in order, since several may have one position.
void emit_scatter(LaneBuilder& b, mlir::Value lanes, const Elements& to, bool adds);

/// Copies elements as they are stored, and returns what emit_load() would.
mlir::Value emit_copy(LaneBuilder& b, const Elements& from, const Elements& to);

/// A hint for the line that holds one of a run of elements. It may lie outside the buffer.
void emit_prefetch(LaneBuilder& b, const Elements& run, int64_t lane, bool to_write);

/// Reads a value of `type` from an array of Words. An array type gives a pointer. If the
/// array is `aligned`, it starts at a multiple of two Words.
mlir::Value emit_word_load(LaneBuilder& b, mlir::Value words, int64_t number, mlir::Type type,
                           bool aligned);

}  // namespace tarry::lowering
