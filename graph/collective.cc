#include "graph/collective.h"

#include <array>

#include "graph/fail.h"

namespace tarry::graph {
namespace {

constexpr std::array kReductionNames = {"sum", "product", "min", "max"};

}  // namespace

void Collective::check(const Type& operand, const Type& result) const {
  const std::string_view name = info(op).name;
  if (info(op).kind != Kind::Collective) fail("{}: not a collective", name);
  check_domain(name, op, operand.dtype);
  const auto divides = [](const Type& piece, const Type& whole) {
    return piece.numel() > 0 && whole.numel() % piece.numel() == 0;
  };
  const bool fits = is_in_place()         ? operand.numel() == result.numel()
                    : op == Op::AllGather ? divides(operand, result)
                                          : op == Op::AllToAll || divides(result, operand);
  if (!fits || operand.dtype != result.dtype)
    fail("{}: {}{} cannot give {}{}", name, operand.dtype, operand.sizes, result.dtype,
         result.sizes);
  if (ranks < 0 || ranks > INT32_MAX) fail("{}: a group cannot have {} ranks", name, ranks);
  const Word last = reduces() ? Word{kMax} : is_in_place() ? INT32_MAX : 0;
  if (parameter < 0 || parameter > last) fail("{}: {} is no parameter of it", name, parameter);
}

std::string Collective::parameter_text() const {
  if (reduces()) return fmt::format("by {}", kReductionNames.at(parameter));
  return is_in_place() ? fmt::format("{} rank {}", op == Op::Send ? "to" : "from", parameter) : "";
}

std::string Collective::text(Dtype dtype, int64_t count) const {
  const std::string how = parameter_text();
  return fmt::format("{}{}{} of {}[{}]", info(op).name, how.empty() ? "" : " ", how, dtype, count);
}

}  // namespace tarry::graph
