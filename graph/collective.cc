#include "graph/collective.h"

#include <array>

#include "graph/fail.h"

namespace tarry::graph {
namespace {

constexpr std::array kReductionNames = {"sum", "product", "min", "max"};

}  // namespace

void Collective::check(Dtype dtype) const {
  const std::string_view name = info(op).name;
  if (info(op).kind != Kind::Collective) fail("{}: not a collective", name);
  check_domain(name, op, dtype);
  const Word last = reduces() ? Word{kMax} : op == Op::Broadcast ? INT32_MAX : 0;
  if (parameter < 0 || parameter > last) fail("{}: {} is no parameter of it", name, parameter);
}

std::string Collective::parameter_text() const {
  if (reduces()) return fmt::format("by {}", kReductionNames.at(parameter));
  return op == Op::Broadcast ? fmt::format("from rank {}", parameter) : "";
}

std::string Collective::text(Dtype dtype, int64_t count) const {
  const std::string how = parameter_text();
  return fmt::format("{}{}{} of {}[{}]", info(op).name, how.empty() ? "" : " ", how, dtype, count);
}

}  // namespace tarry::graph
