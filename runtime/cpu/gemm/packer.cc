#include "runtime/cpu/gemm/packer.h"

#include <array>
#include <cstring>

namespace tarry::runtime::cpu {
namespace {

using graph::Span;
using microkernels::VectorUnit;

/// A vector's worth of rows of pairs.
constexpr int64_t kMostRuns = 32;

}  // namespace

Packer::Packer(MicrokernelLibrary& library, const Matrices& operand, Dtype seen, Dtype packed,
               Form form, int64_t lines, int64_t depth)
    : unit_(library.unit()),
      operand_(operand),
      packed_(packed),
      runs_in_row_(operand.along_depth ? 1 : VectorUnit::unit_elements(packed)) {
  const bool runs_are_units = runs_in_row_ == 1 && operand.stored == packed && seen == packed;
  const bool runs_are_rows = operand.along_depth == (form == Form::Rows);
  only_gathers_ = operand.windows && runs_are_rows && runs_are_units;
  if (only_gathers_) return;
  pack_ = library.get(
      microkernels::Pack{.conversion = {.stored = operand.stored, .seen = seen, .packed = packed},
                         .interleaves = runs_in_row_ > 1});
  const int64_t length = operand.along_depth ? depth : lines;
  pitch_ = pitch_for(length * VectorUnit::unit_bytes(packed));
  if (operand.windows) gathered_ = scratch_.add(kMostRuns * pitch_);
  if (runs_in_row_ > 1) zeros_ = scratch_.add(pitch_);
  if (runs_are_rows) return;
  transpose_ = library.get(microkernels::Transpose{VectorUnit::unit_bytes(packed)});
  has_units_ = operand.is_regular() && runs_are_units;
  unturned_ = scratch_.add(unit_.lanes(packed) * pitch_);
}

void Packer::pack(const std::byte* matrix, Span lines, Span depth, Target to,
                  std::byte* scratch) const {
  const auto [runs, elements] =
      operand_.along_depth ? std::pair(lines, depth) : std::pair(depth, lines);
  const int64_t length = length_of(elements);
  const int64_t bytes = length * operand_.element_bytes();
  if (only_gathers_) {
    const int64_t whole = bytes / unit_.bytes * unit_.bytes;
    const int64_t last =
        to.panel_step == 0 ? whole : whole / to.row_step * to.panel_step + whole % to.row_step;
    for (int64_t row = 0; whole < bytes && row < length_of(runs); ++row)
      std::memset(to.first + row * to.row_step + last, 0, unit_.bytes);
    return operand_.windows->gather(matrix, operand_.element_bytes(), runs, elements, to.first,
                                    to.row_step, to.panel_step);
  }

  const int64_t lanes = unit_.lanes(packed_);
  const int64_t panel_bytes = unit_.panel_vectors(packed_) * unit_.bytes;
  const int64_t panel_step = to.panel_step != 0 ? to.panel_step : panel_bytes;
  std::array<const std::byte*, kMostRuns> table;
  for (int64_t group = 0; group * lanes * runs_in_row_ < length_of(runs); ++group) {
    const int64_t first = runs.begin + group * lanes * runs_in_row_;
    const int64_t count = std::min(lanes * runs_in_row_, runs.end - first);
    const auto turn = [&](const std::byte* from, int64_t step) {
      const int64_t units = count_of(length * runs_in_row_, VectorUnit::unit_elements(packed_));
      transpose_({from, step,
                  to.first + group / unit_.panel_vectors(packed_) * panel_step +
                      group % unit_.panel_vectors(packed_) * unit_.bytes,
                  to.row_step, count_of(units, lanes)});
    };
    if (has_units_ && count == lanes && bytes % unit_.bytes == 0) {
      turn(matrix + first * operand_.step() + elements.begin * operand_.element_bytes(),
           operand_.step());
      continue;
    }
    if (operand_.windows) {
      operand_.windows->gather(matrix, operand_.element_bytes(), {first, first + count}, elements,
                               scratch + gathered_, pitch_);
      for (int64_t i = 0; i < count; ++i) table[i] = scratch + gathered_ + i * pitch_;
    } else {
      operand_.locate(matrix, first, elements.begin, std::span(table).first(count));
    }
    const int64_t rows =
        operand_.along_depth ? count : rounded_up(count, unit_.depth_step(packed_)) / runs_in_row_;
    if (count < rows * runs_in_row_)
      std::fill(&table[count], table.end(),
                static_cast<std::byte*>(std::memset(scratch + zeros_, 0, bytes)));
    if (!transpose_) {
      pack_({table.data(), rows, length, to.first + group * lanes * to.row_step, to.row_step,
             panel_step});
      continue;
    }
    std::byte* const unturned = scratch + unturned_;
    pack_({table.data(), rows, length, unturned, pitch_, panel_bytes});
    std::memset(unturned + rows * pitch_, 0, (lanes - rows) * pitch_);
    turn(unturned, pitch_);
  }
}

Finisher::Finisher(MicrokernelLibrary& library, const Contraction& contraction, Dtype packed)
    : result_(contraction.result),
      bias_step_(contraction.bias_step),
      bias_bytes_(graph::info(contraction.result_dtype).bytes),
      epilogue_(library.get(epilogue_of(contraction, packed))) {}

microkernels::Epilogue Finisher::epilogue_of(const Contraction& contraction, Dtype packed) {
  return {.stored = contraction.result.stored,
          .seen = contraction.result_dtype,
          .has_bias = contraction.has_bias,
          .accumulates = contraction.accumulates,
          .flushes = packed == kBFloat16 && contraction.result_dtype == kBFloat16};
}

void Finisher::write(const Tensors& tensors, int64_t matrix, Span rows, Span columns,
                     const std::byte* sums, int64_t pitch) const {
  std::byte* const result = tensors.result + result_.start_of(matrix);
  const std::byte* const bias =
      tensors.bias == nullptr ? nullptr
                              : tensors.bias + (matrix * bias_step_ + columns.begin) * bias_bytes_;
  std::array<std::byte*, kMostRuns> table;
  for (int64_t row = rows.begin; row < rows.end; row += kMostRuns) {
    const int64_t count = std::min(kMostRuns, rows.end - row);
    result_.locate(result, row, columns.begin, std::span(table).first(count));
    epilogue_(
        {sums + (row - rows.begin) * pitch, pitch, bias, table.data(), count, length_of(columns)});
  }
}

}  // namespace tarry::runtime::cpu
