#pragma once

#include <mlir/Dialect/Vector/IR/VectorOps.h>

#include "lowering/targets/cuda/custom/builder.h"

namespace tarry::lowering::cuda {

/// Arithmetic on a sort's entries, as kernels.h defines them. Keys are signed. In registers a wide
/// entry is a vector of its two words.
class Entries {
 public:
  Entries(const CustomKernelBuilder& kernel, bool is_wide) : kernel_(kernel), is_wide_(is_wide) {}

  int words() const { return is_wide_ ? 2 : 1; }
  /// How many a line of the tensor holds.
  Expr count(const Lines& entries) const { return entries.length() / words(); }
  Elements at(const Array& entries, Expr word) const { return entries.at(word, is_wide_ ? 2 : 0); }

  Expr make(Expr key, Expr position) const {
    if (!is_wide_) return (key << kHalfBits) | position;
    return key.like(mlir::vector::FromElementsOp::create(
                        kernel_.b, LaneBuilder::with_lanes(key.type(), 2),
                        mlir::ValueRange{mlir::Value(key), mlir::Value(position)})
                        .getResult());
  }
  /// It comes after every real entry.
  Expr padding() const {
    const mlir::Type type = LaneBuilder::with_lanes(kernel_.b.getI64Type(), is_wide_ ? 2 : 0);
    return kernel_.expr(kernel_.b.integer(type, INT64_MAX));
  }

  /// Of an entry whose key is not negative.
  Expr key(Expr entry) const { return is_wide_ ? word(entry, 0) : entry >> kHalfBits; }
  Expr position(Expr entry) const { return is_wide_ ? word(entry, 1) : entry & UINT32_MAX; }

  Expr precedes(Expr a, Expr b) const {
    if (!is_wide_) return a < b;
    return (word(a, 0) < word(b, 0)) | ((word(a, 0) == word(b, 0)) & (word(a, 1) < word(b, 1)));
  }

 private:
  static constexpr int kHalfBits = 32;

  Expr word(Expr entry, int64_t number) const {
    return entry.like(mlir::vector::ExtractOp::create(kernel_.b, entry, number).getResult());
  }

  const CustomKernelBuilder& kernel_;
  bool is_wide_;
};

}  // namespace tarry::lowering::cuda
