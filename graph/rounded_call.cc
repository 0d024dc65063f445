#include "graph/rounded_call.h"

#include <utility>

namespace tarry::graph {
namespace {

struct Rounding {
  Dtype operands_as = kFloat32;
  Dtype result_as = kFloat32;

  static void fields(auto& self, auto visit) {
    visit("operands_as", self.operands_as);
    visit("result_as", self.result_as);
  }
};

void add(Call& call, const Rounding& rounding) {
  for (const NamedAttribute& each : to_named(rounding)) {
    if (std::ranges::count(call.attributes, each) == 0) call.attributes.push_back(each);
  }
}

Rounding take(Call& call) {
  NamedAttributes taken;
  std::erase_if(call.attributes, [&](const NamedAttribute& each) {
    const bool is_ours = each.name == "operands_as" || each.name == "result_as";
    if (is_ours) taken.push_back(each);
    return is_ours;
  });
  return from_named<Rounding>(call.name, taken);
}

}  // namespace

void widen_operand(Call& call, size_t operand) {
  add(call, {.operands_as = std::exchange(call.operands[operand].dtype, kFloat32)});
}

void widen_result(Call& call) {
  add(call, {.result_as = std::exchange(call.results[0].dtype, kFloat32)});
}

Call as_computed(Call call) {
  const Rounding rounding = take(call);
  const auto narrow = [&](std::vector<Call::Buffer>& buffers, size_t count, Dtype dtype) {
    if (widened(dtype) != kFloat32) fail("{}: it cannot round float32 to {}", call.name, dtype);
    for (size_t i = 0; i < std::min(count, buffers.size()); ++i) {
      if (buffers[i].dtype == kFloat32) buffers[i].dtype = dtype;
    }
  };
  narrow(call.operands, 2, rounding.operands_as);
  narrow(call.results, 1, rounding.result_as);
  return call;
}

}  // namespace tarry::graph
