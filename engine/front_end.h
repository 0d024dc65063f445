#pragma once

#include <map>
#include <string>

namespace tarry::engine {

/// What a front end was built against, by name. It sets this as it loads, for `tarry info`.
inline std::map<std::string, std::string> front_end_versions;

}  // namespace tarry::engine
