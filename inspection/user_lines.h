#pragma once

#include <string>
#include <vector>

#include "inspection/words.h"

namespace tarry::inspection {

/// The distinct lines of the user's code that some nodes came from, in the order first met.
class UserLines {
 public:
  void add(const proto::Origin& origin, uint32_t node);
  void add(const proto::Origin& origin, const proto::Executable::Step& step);

  /// Each is such as "/src/model.py:12", or "/src/model.py:12 (backward)".
  const std::vector<std::string>& all() const { return lines_; }

 private:
  std::vector<std::string> lines_;
};

/// A few of them for a table's cell, without their folders.
std::string lines_text(const Json& lines);

}  // namespace tarry::inspection
