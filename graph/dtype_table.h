#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <optional>
#include <string_view>
#include <type_traits>

#include "graph/half_floats.h"
#include "tarry/dtype.h"

namespace tarry::graph {

/// In promotion order: a later category wins over any width of an earlier one.
enum class Category : uint8_t { Bool, Integer, Float };

/// One number of any dtype in 64 bits: a double's bits for floats, the value itself otherwise.
/// Literals, run-time scalars and kernel arguments all travel in this form.
using Word = int64_t;

struct DtypeInfo {
  Dtype dtype;
  std::string_view name;
  /// As in f32[128,784].
  std::string_view short_name;
  Category category;
  int bytes;
  Word (*load)(const void* element);
  void (*store)(void* element, Word word);

  /// The row for a dtype whose elements the host holds as `T`.
  template <typename T>
  static constexpr DtypeInfo of(Dtype dtype, std::string_view name, std::string_view short_name,
                                Category category) {
    using Wide = std::conditional_t<std::is_integral_v<T>, int64_t, double>;
    return {.dtype = dtype,
            .name = name,
            .short_name = short_name,
            .category = category,
            .bytes = sizeof(T),
            .load =
                [](const void* element) {
                  return std::bit_cast<Word>(static_cast<Wide>(*static_cast<const T*>(element)));
                },
            .store =
                [](void* element, Word word) {
                  *static_cast<T*>(element) = static_cast<T>(std::bit_cast<Wide>(word));
                }};
  }
};

/// Indexed by Dtype.
inline constexpr std::array kDtypes = {
    DtypeInfo::of<bool>(kBool, "bool", "bool", Category::Bool),
    DtypeInfo::of<int64_t>(kInt64, "int64", "i64", Category::Integer),
    DtypeInfo::of<float>(kFloat32, "float32", "f32", Category::Float),
    DtypeInfo::of<uint8_t>(kUInt8, "uint8", "u8", Category::Integer),
    DtypeInfo::of<int8_t>(kInt8, "int8", "i8", Category::Integer),
    DtypeInfo::of<int16_t>(kInt16, "int16", "i16", Category::Integer),
    DtypeInfo::of<int32_t>(kInt32, "int32", "i32", Category::Integer),
    DtypeInfo::of<Float16>(kFloat16, "float16", "f16", Category::Float),
    DtypeInfo::of<BFloat16>(kBFloat16, "bfloat16", "bf16", Category::Float),
    DtypeInfo::of<double>(kFloat64, "float64", "f64", Category::Float),
};

constexpr const DtypeInfo& info(Dtype dtype) { return kDtypes[static_cast<size_t>(dtype)]; }
constexpr bool is_float(Dtype dtype) { return info(dtype).category == Category::Float; }
constexpr bool is_half(Dtype dtype) { return is_float(dtype) && info(dtype).bytes == 2; }
/// Float32 for a 16-bit float, which is what it is computed in.
constexpr Dtype widened(Dtype dtype) { return is_half(dtype) ? kFloat32 : dtype; }

std::optional<Dtype> dtype_named(std::string_view name);

/// The dtype of an op on two tensors.
constexpr Dtype promote(Dtype a, Dtype b) {
  if (info(a).category != info(b).category) return info(a).category > info(b).category ? a : b;
  if (a == b || info(a).bytes != info(b).bytes) return info(a).bytes > info(b).bytes ? a : b;
  // Neither of int8 and uint8 holds the other, and neither of the 16-bit floats.
  return is_float(a) ? kFloat32 : kInt16;
}

/// Converts as a kernel does: floats round toward zero and saturate, and NaN becomes zero.
Word convert(Word word, Category from, Category to);

/// The value of `dtype` that a word of its category rounds or wraps to.
Word rounded(Word word, Dtype dtype);

}  // namespace tarry::graph
