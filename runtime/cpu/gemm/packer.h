#pragma once

#include "runtime/cpu/gemm/contraction.h"
#include "runtime/cpu/microkernel_library.h"
#include "runtime/cpu/workspace.h"

namespace tarry::runtime::cpu {

/// Brings blocks of an operand into the form that the microkernels multiply. A *line* is a row of
/// lhs or a column of rhs.
class Packer {
 public:
  enum class Form : uint8_t {
    /// A row of units for each line.
    Rows,
    /// A row of panels for each unit of the depth.
    Panels
  };

  /// It must have room for whole vectors, both of lines and of units of the depth.
  struct Target {
    std::byte* first;
    int64_t row_step;
    /// Zero for rows with no gaps.
    int64_t panel_step = 0;
  };

  /// A block has at most so many lines, and elements of depth.
  Packer(MicrokernelLibrary& library, const Matrices& operand, Dtype seen, Dtype packed, Form form,
         int64_t lines, int64_t depth);

  int64_t scratch_bytes() const { return scratch_.bytes(); }
  void pack(const std::byte* matrix, graph::Span lines, graph::Span depth, Target to,
            std::byte* scratch) const;

 private:
  microkernels::VectorUnit unit_;
  Matrices operand_;
  Dtype packed_;
  /// Of the operand's runs, in one row of units.
  int64_t runs_in_row_;
  /// If so, windows are gathered straight into the target.
  bool only_gathers_ = false;
  Linked<microkernels::Pack> pack_;
  /// Null unless the runs lie across the target's rows.
  Linked<microkernels::Transpose> transpose_;
  /// Whether the runs are rows of units already, so that whole squares are turned where they lie.
  bool has_units_ = false;

  Partition scratch_;
  int64_t pitch_ = 0;
  int64_t gathered_ = 0;
  int64_t unturned_ = 0;
  int64_t zeros_ = 0;
};

/// Writes finished sums to a contraction's result.
class Finisher {
 public:
  Finisher(MicrokernelLibrary& library, const Contraction& contraction, Dtype packed);

  static microkernels::Epilogue epilogue_of(const Contraction& contraction, Dtype packed);

  void write(const Tensors& tensors, int64_t matrix, graph::Span rows, graph::Span columns,
             const std::byte* sums, int64_t pitch) const;

 private:
  Matrices result_;
  int64_t bias_step_;
  int64_t bias_bytes_;
  Linked<microkernels::Epilogue> epilogue_;
};

}  // namespace tarry::runtime::cpu
