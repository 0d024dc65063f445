#include "graph/call.h"

#include <numeric>
#include <utility>

#include "graph/attention.h"
#include "graph/convolution.h"
#include "graph/fail.h"
#include "graph/flash_attention.h"
#include "graph/rounded_call.h"
#include "graph/routine.h"
#include "graph/scan.h"
#include "graph/sort.h"

namespace tarry::graph {
namespace {

void expect(std::string_view what, const Type& actual, const Type& expected) {
  if (actual == expected) return;
  fail("{} must be {}{}, got {}{}", what, expected.dtype, expected.sizes, actual.dtype,
       actual.sizes);
}

void expect_counts(const Call& call, size_t least_operands, size_t most_operands, size_t results) {
  const size_t operands = call.operands.size();
  if (operands >= least_operands && operands <= most_operands && call.results.size() == results)
    return;
  fail("{}: it cannot have {} operands and {} results", call.name, operands, call.results.size());
}

void check_matmul(const Call& call) {
  expect_counts(call, 2, 3, 1);
  const Type result = call.results[0].type();
  const Type lhs = call.operands[0].type();
  check_precision(call.name, lhs.dtype, call.get<Precision>(), result.dtype);
  const Dims sizes = matmul_type(call.name, lhs, call.operands[1].type()).sizes;
  expect("the result", result, {.dtype = result.dtype, .sizes = sizes});
  if (call.operands.size() == 3)
    expect("the bias", call.operands[2].type(), {.dtype = result.dtype, .sizes = sizes.back()});
}

void check_convolution(const Call& call) {
  expect_counts(call, 2, 3, 1);
  const Type result = call.results[0].type();
  call.get<Convolution>().check(call.name, call.operands[0].type(), call.operands[1].type(),
                                result);
  if (call.operands.size() == 3)
    expect("the bias", call.operands[2].type(), {.dtype = result.dtype, .sizes = result.sizes[1]});
}

std::vector<Type> operand_types(const Call& call) {
  std::vector<Type> types;
  types.reserve(call.operands.size());
  for (const Call::Buffer& operand : call.operands) types.push_back(operand.type());
  return types;
}

void check_sort(const Call& call) {
  expect_counts(call, 1, 1, 1);
  call.get<Sort>().check(call.name, call.operands[0].type(), call.results[0].type());
}

void check_scan(const Call& call) {
  expect_counts(call, 1, 2, 1);
  expect("the result", call.results[0].type(),
         call.get<Scan>().result_type(call.name, operand_types(call)));
}

void check_routine(Op op, const Call& call) {
  const std::vector<Type> results = call.get<Routine>().result_types(op, operand_types(call));
  expect_counts(call, 1, 3, results.size());
  for (size_t i = 0; i < results.size(); ++i)
    expect("a result", call.results[i].type(), results[i]);
}

void check_attention(const Call& call) {
  const std::vector<Type> operands = operand_types(call);
  std::vector<Type> results = call.get<Attention>().result_types(call.name, operands);
  // A mask's gradient may be left out.
  if (results.size() == 4 && call.results.size() == 3) results.pop_back();
  if (results.size() != call.results.size())
    fail("{}: expected {} results, got {}", call.name, results.size(), call.results.size());
  for (size_t i = 0; i < results.size(); ++i)
    expect("a result", call.results[i].type(), results[i]);
}

}  // namespace

Call::Buffer Call::Buffer::strided(Dtype dtype, Layout layout, int64_t moves_by) {
  const int64_t offset = std::exchange(layout.offset, 0);
  return {.dtype = dtype,
          .layout = layout,
          .offset_multiple =
              std::gcd(offset % kMaxMultiple, std::gcd(moves_by % kMaxMultiple, kMaxMultiple))};
}

void Call::check() const {
  if (name == info(Op::Matmul).name) check_matmul(as_computed(*this));
  if (name == info(Op::Convolve).name) check_convolution(as_computed(*this));
  if (name == info(Op::Attention).name) check_attention(*this);
  if (name == FlashAttention::kName) FlashAttention::of(*this);
  if (name == info(Op::Sort).name) check_sort(*this);
  if (name == info(Op::Scan).name) check_scan(*this);
  if (const std::optional<Op> op = routine_named(name)) check_routine(*op, *this);
}

bool Call::is_dense() const {
  return std::ranges::all_of(operands, &Buffer::is_dense) &&
         std::ranges::all_of(results, &Buffer::is_dense);
}

Call Call::widened() const {
  Call wide = *this;
  for (Buffer& operand : wide.operands) operand.dtype = graph::widened(operand.dtype);
  for (Buffer& result : wide.results) result.dtype = graph::widened(result.dtype);
  return wide;
}

Hash Call::hash() const {
  fmt::memory_buffer text;
  const fmt::appender out(text);
  fmt::format_to(out, "{} {}", name, operands.size());
  for (const NamedAttribute& each : attributes)
    std::visit([&](const auto& value) { fmt::format_to(out, " {}={}", each.name, value); },
               each.value);
  const auto add_words = [&](std::span<const int64_t> words) {
    const auto* bytes = reinterpret_cast<const char*>(words.data());
    text.append(bytes, bytes + words.size_bytes());
  };
  for (const auto* buffers : {&operands, &results}) {
    for (const Buffer& each : *buffers) {
      add_words(std::array<int64_t, 4>{static_cast<int64_t>(each.dtype), each.offset_multiple,
                                       each.is_tied, std::ssize(each.layout.sizes)});
      add_words(each.layout.sizes);
      add_words(each.layout.strides);
    }
  }
  return Hash::of(std::as_bytes(std::span(text.data(), text.size())));
}

}  // namespace tarry::graph
