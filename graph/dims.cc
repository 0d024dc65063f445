#include "tarry/dims.h"

#include <ostream>

#include "graph/fail.h"
#include "graph/unsupported.h"

namespace tarry {

void Dims::overflow() {
  throw Unsupported(fmt::format("a tensor has at most {} dimensions", kMaxRank));
}

std::ostream& operator<<(std::ostream& out, const Dims& dims) {
  return out << fmt::format("{}", dims);
}

}  // namespace tarry
