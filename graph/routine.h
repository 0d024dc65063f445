#pragma once

#include <span>
#include <vector>

#include "graph/attributes.h"
#include "graph/shape_rules.h"

namespace tarry::graph {

/// The attributes of an FFT, a factorisation or a grouped matmul, which only a library computes.
///
/// Each tensor starts with an axis for the batch, and is float32 or float64. A complex one ends
/// with an axis of two parts. Matrices are column-major, as in LAPACK, so one of m rows has the
/// sizes [batch, n, m]. `k` is the lesser of the two, and `info` is LAPACK's status for each
/// matrix.
///
///   fft                   x                  ->  its unscaled transform over `lengths`
///   cholesky              a                  ->  l in the lower triangle, info
///   lu                    a                  ->  l and u in one, k pivots that count from 1, info
///   triangular_solve      a, b               ->  x, where a x = b
///   qr                    a                  ->  r and the reflectors in one, their k scales
///   householder_product   reflectors, scales ->  the first columns of q
///   eigh                  a                  ->  the eigenvalues, rising [, their vectors], info
///   svd                   a                  ->  the singular values, falling [, u, v], info
///
/// `cholesky` reads only the lower triangle.
///
/// `grouped_matmul` alone is row-major, and takes any float. Its third operand has, in int32, the
/// row where each group ends. An end is moved to lie between the one before it and the last row.
///
///   [rows, k], [groups, k, n]  ->  [rows, n]        each row times its group's matrix, or zeros
///   [rows, m], [rows, n]       ->  [groups, m, n]   each group's lhs^T rhs, in float32 or wider
struct Routine {
  /// The last two have half of the spectrum along the last axis, and one element more.
  enum Transform : uint8_t { kForward, kInverse, kFromReal, kToReal };
  /// Whether `eigh` and `svd` give their vectors, and whether u and v have k columns or are square.
  enum Vectors : uint8_t { kNone, kThin, kFull };

  static constexpr size_t kMostLengths = 3;

  /// Of a factorisation.
  bool is_complex = false;
  Vectors vectors = kNone;
  /// Which triangle a solve or `eigh` reads, and whether a solve takes the diagonal for ones.
  bool is_upper = false;
  bool has_unit_diagonal = false;
  Transform transform = kForward;
  /// Of an FFT's signal.
  Dims lengths;

  std::vector<Type> result_types(Op op, std::span<const Type> operands) const;

  static void fields(auto& self, auto visit) {
    visit("complex", self.is_complex);
    visit("vectors", self.vectors);
    visit("upper", self.is_upper);
    visit("unit_diagonal", self.has_unit_diagonal);
    visit("transform", self.transform);
    visit("lengths", self.lengths);
  }
};

constexpr auto enumerator_names(Routine::Transform) {
  return std::to_array<std::string_view>({"forward", "inverse", "from_real", "to_real"});
}
constexpr auto enumerator_names(Routine::Vectors) {
  return std::to_array<std::string_view>({"none", "thin", "full"});
}

/// Nothing unless that is the name of a routine.
constexpr std::optional<Op> routine_named(std::string_view name) {
  const std::optional<Op> op = op_named(name);
  return op && info(*op).kind == Kind::Routine ? op : std::nullopt;
}

}  // namespace tarry::graph
