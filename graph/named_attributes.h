#pragma once

// Attributes by name, as stored graphs, executables and MLIR hold them. One that has its member's
// default value is left out, so a default must never change.

#include <algorithm>
#include <string>
#include <variant>
#include <vector>

#include "graph/attributes.h"
#include "graph/fail.h"

namespace tarry::graph {

struct NamedAttribute {
  /// An enumerator is held as its name.
  using Value = std::variant<bool, int64_t, Dims, std::string>;

  std::string name;
  Value value;

  friend bool operator==(const NamedAttribute&, const NamedAttribute&) = default;
};

using NamedAttributes = std::vector<NamedAttribute>;

template <typename Attributes>
NamedAttributes to_named(const Attributes& attributes) {
  const auto list = [](const Attributes& from) {
    NamedAttributes all;
    Attributes::fields(from, [&]<typename T>(std::string_view name, const T& field) {
      if constexpr (std::is_enum_v<T>) {
        all.push_back({std::string(name), std::string(enumerator_names(field)[size_t(field)])});
      } else {
        all.push_back({std::string(name), field});
      }
    });
    return all;
  };
  static const NamedAttributes defaults = list({});
  NamedAttributes named = list(attributes);
  std::erase_if(named, [](const auto& each) { return std::ranges::count(defaults, each) > 0; });
  return named;
}

/// Throws for a name that `Attributes` lacks, or a value of the wrong type.
template <typename Attributes>
Attributes from_named(std::string_view caller, const NamedAttributes& named) {
  Attributes attributes;
  for (const NamedAttribute& each : named) {
    bool is_known = false;
    Attributes::fields(attributes, [&]<typename T>(std::string_view name, T& field) {
      if (name != each.name) return;
      is_known = true;
      const auto* value =
          std::get_if<std::conditional_t<std::is_enum_v<T>, std::string, T>>(&each.value);
      if (value == nullptr) fail("{}: the attribute '{}' has the wrong type", caller, name);
      if constexpr (std::is_enum_v<T>) {
        const auto names = enumerator_names(field);
        const auto found = std::ranges::find(names, *value);
        if (found == names.end()) fail("{}: '{}' is no value of '{}'", caller, *value, name);
        field = static_cast<T>(found - names.begin());
      } else {
        field = *value;
      }
    });
    if (!is_known) fail("{}: there is no attribute '{}'", caller, each.name);
  }
  return attributes;
}

}  // namespace tarry::graph
