#pragma once

#include <optional>
#include <span>
#include <string>

#include "executable/entry.h"

namespace tarry::inspection {

/// The first thing that makes `now` another entry than `before`, in a user's words. Nothing if they
/// are one.
std::optional<std::string> first_difference(const cache::Request& before,
                                            const cache::Request& now);

/// The one of `known` that best explains `now`. Null if none is like it or was cut at its place.
const cache::Request* nearest(std::span<const cache::Request* const> known,
                              const cache::Request& now);

}  // namespace tarry::inspection
