#include "graph/routine.h"

#include "graph/fail.h"

namespace tarry::graph {
namespace {

void expect(Op op, const Type& actual, const Type& expected) {
  if (actual == expected) return;
  fail("{}: expected {}{}, got {}{}", info(op).name, expected.dtype, expected.sizes, actual.dtype,
       actual.sizes);
}

Type fft_type(const Routine& form, const Type& operand) {
  if (form.lengths.empty() || form.lengths.size() > Routine::kMostLengths ||
      std::ranges::min(form.lengths) < 1)
    fail("fft: it takes one to three positive lengths, got {}", form.lengths);
  Type signal{.dtype = operand.dtype, .sizes = with_inserted(form.lengths, 0, operand.sizes[0])};
  Type spectrum = signal;
  if (form.transform == Routine::kFromReal || form.transform == Routine::kToReal) {
    spectrum.sizes.back() = form.lengths.back() / 2 + 1;
  } else {
    signal.sizes.push_back(2);
  }
  spectrum.sizes.push_back(2);
  if (form.transform == Routine::kToReal) std::swap(signal, spectrum);
  expect(Op::Fft, operand, signal);
  return spectrum;
}

Type grouped_matmul_type(const Type& lhs, const Type& rhs, const Type& ends) {
  constexpr Op kOp = Op::GroupedMatmul;
  check_domain(info(kOp).name, kOp, lhs.dtype);
  if (lhs.sizes.size() != 2 || rhs.sizes.size() < 2)
    fail("{}: it cannot multiply {} by {}", info(kOp).name, lhs.sizes, rhs.sizes);
  const int64_t groups = ends.numel();
  const int64_t columns = rhs.sizes.back();
  expect(kOp, ends, {.dtype = kInt32, .sizes = groups});
  if (rhs.sizes.size() == 2) {
    expect(kOp, rhs, {.dtype = lhs.dtype, .sizes = {lhs.sizes[0], columns}});
    return {.dtype = widened(lhs.dtype), .sizes = {groups, lhs.sizes[1], columns}};
  }
  expect(kOp, rhs, {.dtype = lhs.dtype, .sizes = {groups, lhs.sizes[1], columns}});
  return {.dtype = lhs.dtype, .sizes = {lhs.sizes[0], columns}};
}

}  // namespace

std::vector<Type> Routine::result_types(Op op, std::span<const Type> operands) const {
  const std::string_view name = info(op).name;
  if (operands.size() != info(op).arity)
    fail("{}: expected {} operands, got {}", name, info(op).arity, operands.size());
  const Type& a = operands.front();
  if (op == Op::GroupedMatmul) return {grouped_matmul_type(a, operands[1], operands[2])};
  if ((a.dtype != kFloat32 && a.dtype != kFloat64) || a.sizes.size() < (op == Op::Fft ? 2 : 3) ||
      operands.back().sizes.size() < 2)
    fail("{}: it takes batches of float32 or float64, got {}{}", name, a.dtype, a.sizes);
  if (op == Op::Fft) return {fft_type(*this, a)};

  const int64_t count = a.sizes[0];
  const int64_t columns = a.sizes[1];
  const int64_t rows = a.sizes[2];
  const int64_t least = std::min(rows, columns);
  const int64_t other = operands.back().sizes[1];
  if (std::max({count, rows, columns, other}) > INT32_MAX)
    fail("{}: {} is too large", name, a.sizes);
  const auto numbers = [&](Dims sizes) {
    if (is_complex) sizes.push_back(2);
    return Type{.dtype = a.dtype, .sizes = sizes};
  };
  const Type status{.dtype = kInt32, .sizes = count};
  const Type values{.dtype = a.dtype, .sizes = {count, least}};
  const bool is_square = op == Op::Cholesky || op == Op::TriangularSolve || op == Op::Eigh;
  expect(op, a, numbers({count, is_square ? rows : columns, rows}));
  switch (op) {
    case Op::Cholesky:
      return {a, status};
    case Op::Lu:
      return {a, {.dtype = kInt32, .sizes = values.sizes}, status};
    case Op::TriangularSolve:
      expect(op, operands[1], numbers({count, other, rows}));
      return {operands[1]};
    case Op::Qr:
      return {a, numbers(values.sizes)};
    case Op::HouseholderProduct:
      expect(op, a, numbers({count, least, rows}));
      expect(op, operands[1], numbers({count, std::min(other, least)}));
      return {a};
    default:
      if (vectors == kNone) return {values, status};
      if (op == Op::Eigh) return {values, a, status};
      return {values, numbers({count, vectors == kFull ? rows : least, rows}),
              numbers({count, vectors == kFull ? columns : least, columns}), status};
  }
}

}  // namespace tarry::graph
