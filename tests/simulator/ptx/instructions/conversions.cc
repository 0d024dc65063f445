#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <type_traits>
#include <utility>

#include "graph/half_floats.h"
#include "tests/simulator/ptx/instructions/families.h"
#include "tests/simulator/ptx/instructions/float_modifiers.h"
#include "tests/simulator/ptx/lanewise.h"

namespace simulator::ptx {
namespace {

/// Truncates to a type, and extends the result by that type's sign.
Semantics extension(Operation& operation, Type type) {
  return with_integer<8>(operation, type,
                         []<class T>(T) { return lanewise([](T a) { return a; }); });
}

template <class To, class From>
To clamp_integer(From a) {
  if (std::cmp_less(a, std::numeric_limits<To>::min())) return std::numeric_limits<To>::min();
  if (std::cmp_greater(a, std::numeric_limits<To>::max())) return std::numeric_limits<To>::max();
  return static_cast<To>(a);
}

template <class To, class From>
To clamp_float(From a) {
  if (std::isnan(a)) {
    // Zero, unless a 64-bit type is involved: then only the top bit is set.
    const bool is_wide = sizeof(From) == 8 || sizeof(To) == 8;
    return is_wide ? static_cast<To>(uint64_t{1} << (kBitsOf<To> - 1)) : 0;
  }
  if (a <= static_cast<From>(std::numeric_limits<To>::min())) return std::numeric_limits<To>::min();
  if (a >= static_cast<From>(std::numeric_limits<To>::max())) return std::numeric_limits<To>::max();
  return static_cast<To>(a);
}

template <class To, class From>
To integer_to_float(From a) {
  // Otherwise the compiler's unsigned conversion turns 0 into -0 when rounding down.
#pragma STDC FENV_ACCESS ON
  return static_cast<To>(a);
}

template <class T>
std::optional<Semantics> take_integer_rounding(Operation& operation) {
  if (operation.take("rni")) return lanewise([](T a) { return std::nearbyint(a); });
  if (operation.take("rzi")) return lanewise([](T a) { return std::trunc(a); });
  if (operation.take("rmi")) return lanewise([](T a) { return std::floor(a); });
  if (operation.take("rpi")) return lanewise([](T a) { return std::ceil(a); });
  return std::nullopt;
}

void convert_integer(Operation& operation, Type to, Type from, Slot result, Slot source) {
  if (to.is_integer() && !operation.take("sat")) {
    if (to.bits > from.bits) source = operation.compute(extension(operation, from), {source});
    operation.emit(extension(operation, to), {result, source});
    return;
  }

  source = operation.compute(extension(operation, from), {source});
  const bool is_signed = from.kind == Type::kSigned;
  if (to.is_integer()) {
    const Semantics clamp = with_integer<8>(operation, to, [&]<class To>(To) {
      return is_signed ? lanewise([](int64_t a) { return clamp_integer<To>(a); })
                       : lanewise([](uint64_t a) { return clamp_integer<To>(a); });
    });
    operation.emit(clamp, {result, source});
    return;
  }
  const Semantics convert = with_float(operation, to, [&]<class To>(To) {
    return is_signed ? lanewise([](int64_t a) { return integer_to_float<To>(a); })
                     : lanewise([](uint64_t a) { return integer_to_float<To>(a); });
  });
  emit_rounded(operation, convert, {result, source});
  finish_float(operation, result, to, operation.take("ftz"));
}

template <class From>
void convert_float(Operation& operation, Type to, Type from, Slot result, Slot source) {
  const bool flushes = operation.take("ftz");
  if (flushes && from.bits == 32) source = flushed(operation, source, from);
  if (const auto round = take_integer_rounding<From>(operation)) {
    source = operation.compute(*round, {source});
  }

  if (to.is_integer()) {
    // It saturates with or without the modifier.
    operation.take("sat");
    const Semantics clamp = with_integer<8>(operation, to, []<class To>(To) {
      return lanewise([](From a) { return clamp_float<To>(a); });
    });
    operation.emit(clamp, {result, source});
    return;
  }
  const Semantics convert = with_float(operation, to, []<class To>(To) {
    return lanewise([](From a) { return static_cast<To>(a); });
  });
  emit_rounded(operation, convert, {result, source});
  finish_float(operation, result, to, flushes && to.bits == 32);
}

/// The first source goes into the upper half. Every NaN becomes the canonical one.
template <class Half>
constexpr Semantics kRoundPair = lanewise([](float high, float low) {
  const auto round = [](float a) -> uint32_t {
    return std::isnan(a) ? 0x7FFF : std::bit_cast<uint16_t>(Half(a));
  };
  return (round(high) << 16) | round(low);
});

constexpr Semantics kWidenFloat16 = lanewise([](uint16_t a) {
  const auto wide =
      static_cast<float>(static_cast<double>(std::bit_cast<tarry::graph::Float16>(a)));
  return std::isnan(wide) ? 0x7FFFFFFFU : std::bit_cast<uint32_t>(wide);
});

bool decode_half_conversion(Operation& operation) {
  const std::string_view half = operation.take_any({"bf16x2", "f16x2", "f16"});
  if (half.empty()) return false;
  const bool widens = half == "f16";
  if (!operation.take("f32") || operation.take("rn") == widens) operation.reject();
  const Semantics round =
      half == "f16x2" ? kRoundPair<tarry::graph::Float16> : kRoundPair<tarry::graph::BFloat16>;
  operation.emit(widens ? kWidenFloat16 : round, operation.slots());
  return true;
}

}  // namespace

bool decode_conversion(Operation& operation) {
  if (operation.name() != "cvt") return false;
  if (decode_half_conversion(operation)) return true;
  const Type to = operation.take_type();
  const Type from = operation.take_type();
  const std::vector<Slot> slots = operation.slots();
  if (slots.size() != 2) operation.reject();
  if (from.is_integer()) {
    convert_integer(operation, to, from, slots[0], slots[1]);
  } else {
    with_float(operation, from, [&]<class From>(From) {
      convert_float<From>(operation, to, from, slots[0], slots[1]);
    });
  }
  return true;
}

}  // namespace simulator::ptx
