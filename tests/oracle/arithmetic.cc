#include "tests/oracle/arithmetic.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "graph/fail.h"

namespace tarry::oracle {
namespace {

using graph::Op;
using graph::Word;

uint64_t philox(uint64_t position, uint64_t seed, uint64_t counter) {
  const auto low = [](uint64_t x) { return static_cast<uint32_t>(x); };
  std::array block = {low(position), low(position >> 32), low(counter), low(counter >> 32)};
  for (uint32_t round = 0; round < 10; ++round) {
    const uint64_t left = uint64_t{0xD2511F53} * block[0];
    const uint64_t right = uint64_t{0xCD9E8D57} * block[2];
    block = {low(right >> 32) ^ block[1] ^ (low(seed) + round * 0x9E3779B9), low(right),
             low(left >> 32) ^ block[3] ^ (low(seed >> 32) + round * 0xBB67AE85), low(left)};
  }
  return uint64_t{block[1]} << 32 | block[0];
}

template <typename T>
bool compare(Op op, T a, T b) {
  if (op == Op::Eq || op == Op::Ne) return (a == b) == (op == Op::Eq);
  return op == Op::Lt ? a < b : a <= b;
}

// clang-format off
double on_floats(Op op, double a, double b) {
  switch (op) {
    case Op::Neg:     return -a;
    case Op::Abs:     return std::abs(a);
    case Op::Exp:     return std::exp(a);
    case Op::Log:     return std::log(a);
    case Op::Sqrt:    return std::sqrt(a);
    case Op::Tanh:    return std::tanh(a);
    case Op::Erf:     return std::erf(a);
    case Op::Sin:     return std::sin(a);
    case Op::Cos:     return std::cos(a);
    case Op::Tan:     return std::tan(a);
    case Op::Asin:    return std::asin(a);
    case Op::Acos:    return std::acos(a);
    case Op::Sinh:    return std::sinh(a);
    case Op::Cosh:    return std::cosh(a);
    case Op::Asinh:   return std::asinh(a);
    case Op::Acosh:   return std::acosh(a);
    case Op::Atanh:   return std::atanh(a);
    case Op::Erfc:    return std::erfc(a);
    case Op::Log1p:   return std::log1p(a);
    case Op::Log2:    return std::log2(a);
    case Op::Log10:   return std::log10(a);
    case Op::Exp2:    return std::exp2(a);
    case Op::Expm1:   return std::expm1(a);
    case Op::Floor:   return std::floor(a);
    case Op::Round:   return std::nearbyint(a);
    case Op::Add:     return a + b;
    case Op::Sub:     return a - b;
    case Op::Mul:     return a * b;
    case Op::Div:     return a / b;
    case Op::Atan2:   return std::atan2(a, b);
    case Op::CopySign: return std::copysign(a, b);
    case Op::Fmod:    return std::fmod(a, b);
    case Op::Pow:     return std::pow(a, b);
    case Op::Maximum: return std::isnan(b) ? b : std::max(a, b);
    case Op::Minimum: return std::isnan(b) ? b : std::min(a, b);
    default:          fail("oracle: no rule for {} on floats", graph::info(op).name);
  }
}

uint64_t on_integers(Op op, uint64_t a, uint64_t b, uint64_t c) {
  const auto below = [](uint64_t x, uint64_t y) { return static_cast<Word>(x) < static_cast<Word>(y); };
  switch (op) {
    case Op::Neg:        return -a;
    case Op::Abs:        return below(a, 0) ? -a : a;
    case Op::Add:        return a + b;
    case Op::Sub:        return a - b;
    case Op::Mul:        return a * b;
    case Op::Maximum:    return below(a, b) ? b : a;
    case Op::Minimum:    return below(a, b) ? a : b;
    case Op::Quotient:   return b + 1 <= 1 ? a * b : static_cast<Word>(a) / static_cast<Word>(b);
    case Op::And:        return a & b;
    case Op::Or:         return a | b;
    case Op::Xor:        return a ^ b;
    case Op::ShiftLeft:  return a << (b % 64);
    case Op::Modulo:     return b == 0 ? a : a % b;
    case Op::ShiftRight: return a >> (b % 64);
    case Op::Philox:     return philox(a, b, c);
    default:             fail("oracle: no rule for {} on integers", graph::info(op).name);
  }
}
// clang-format on

}  // namespace

Word compute(Op op, Dtype from, Dtype to, const std::array<Word, 3>& operands) {
  const auto [a, b, c] = operands;
  if (op == Op::Identity) return a;
  if (op == Op::Where) return a != 0 ? b : c;
  if (op == Op::Convert) return convert(a, graph::info(from).category, graph::info(to).category);
  const auto x = std::bit_cast<double>(a);
  const auto y = std::bit_cast<double>(b);
  if (graph::info(op).kind == graph::Kind::Comparison) {
    return static_cast<Word>(graph::is_float(from) ? compare(op, x, y) : compare(op, a, b));
  }
  if (graph::is_float(from)) return std::bit_cast<Word>(on_floats(op, x, y));
  return static_cast<Word>(on_integers(op, a, b, c));
}

Op combiner_of(const graph::Collective& form) {
  constexpr std::array kByReduction = {Op::Add, Op::Mul, Op::Minimum, Op::Maximum};
  return form.reduces() ? kByReduction.at(form.parameter) : Op::Maximum;
}

}  // namespace tarry::oracle
