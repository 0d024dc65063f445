#pragma once

#include <cstdint>

// What the hand-written inner loops are made of. They compile for any processor, but are chosen
// only on one with AVX2.

#ifdef __x86_64__
#define TARRY_AVX2 __attribute__((target("avx2,fma")))
#else
#define TARRY_AVX2
#endif

namespace tarry::runtime::cpu {

using Vector [[gnu::vector_size(32), gnu::aligned(4), gnu::may_alias]] = float;
using Half [[gnu::vector_size(16), gnu::aligned(4), gnu::may_alias]] = float;
using Mask [[gnu::vector_size(32)]] = int32_t;

inline Vector& vector_at(float* first) { return *reinterpret_cast<Vector*>(first); }
inline const Vector& vector_at(const float* first) {
  return *reinterpret_cast<const Vector*>(first);
}

}  // namespace tarry::runtime::cpu
