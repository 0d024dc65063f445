#pragma once

#include <utility>

#include <fmt/format.h>

#include "graph/dtype_table.h"
#include "tarry/dims.h"
#include "tarry/error.h"

template <>
struct fmt::formatter<tarry::Dims> : formatter<string_view> {
  auto format(const tarry::Dims& dims, format_context& context) const {
    return fmt::format_to(context.out(), "[{}]", fmt::join(dims, ", "));
  }
};

template <>
struct fmt::formatter<tarry::Dtype> : formatter<string_view> {
  auto format(tarry::Dtype dtype, format_context& context) const {
    return formatter<string_view>::format(tarry::graph::info(dtype).name, context);
  }
};

namespace tarry {

/// Throws an Error whose message is formatted from the arguments.
template <typename... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail(fmt::format_string<Args...> message,
                                                 Args&&... args) {
  throw Error(fmt::format(message, std::forward<Args>(args)...));
}

}  // namespace tarry
