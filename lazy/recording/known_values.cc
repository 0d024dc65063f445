#include "lazy/recording/known_values.h"

#include <algorithm>
#include <cstring>

#include <sys/mman.h>

#include "lazy/recording/host_evaluation.h"

namespace tarry::lazy {
namespace {

using graph::NodeId;
using graph::Word;

/// Beyond this many ops from where it started, a walk assumes nothing.
constexpr int kMaxDepth = 256;
/// The host keeps a copy of as many indices as these.
constexpr int64_t kMaxIndices = int64_t{1} << 23;
/// Narrow integers and floats are seldom indices, and when there are many they are images.
constexpr int64_t kMaxNarrowIntegers = int64_t{1} << 16;
constexpr int64_t kMaxFloats = int64_t{1} << 12;
/// The most elements that the host computes for a check, and for an output of a cut, which no check
/// may ever ask about. An update in place is likely to be repeated in every step.
constexpr int64_t kMaxWork = int64_t{1} << 25;
constexpr int64_t kMaxWorkForOutput = int64_t{1} << 19;
constexpr int64_t kMaxWorkForUpdate = int64_t{1} << 12;

bool is_index(Dtype dtype) { return dtype == kInt64 || dtype == kInt32; }

/// On small pages, most of the cost of a large copy is in faulting them in.
void ask_for_huge_pages(void* block, size_t bytes) {
  constexpr size_t kHugePage = size_t{2} << 20;
  if (std::align(kHugePage, kHugePage, block, bytes) != nullptr)
    madvise(block, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
}

template <typename Integer>
Known of_indices(std::span<const std::byte> data) {
  const std::span values(reinterpret_cast<const Integer*>(data.data()),
                         data.size() / sizeof(Integer));
  Known known{.bounds = Bounds::around(values)};
  if (std::ssize(values) > kMaxIndices) return known;
  auto elements = std::make_shared<std::vector<Word>>();
  elements->reserve(values.size());
  ask_for_huge_pages(elements->data(), values.size() * sizeof(Word));
  elements->assign(values.begin(), values.end());
  known.elements = std::move(elements);
  return known;
}

}  // namespace

std::shared_ptr<const Known> Known::of(Dtype dtype, std::span<const std::byte> data) {
  if (dtype == kInt64) return std::make_shared<Known>(of_indices<int64_t>(data));
  if (dtype == kInt32) return std::make_shared<Known>(of_indices<int32_t>(data));
  const graph::DtypeInfo& row = graph::info(dtype);
  const int64_t count = std::ssize(data) / row.bytes;
  if (count > (graph::is_float(dtype) ? kMaxFloats : kMaxNarrowIntegers)) return nullptr;
  auto elements = std::make_shared<std::vector<Word>>(count);
  for (int64_t i = 0; i < count; ++i) (*elements)[i] = row.load(&data[i * row.bytes]);
  return std::make_shared<Known>(Known{.bounds = Bounds::around(*elements), .elements = elements});
}

void KnownValues::assume(NodeId node, const Known& known) {
  facts_[node] = {known, known.elements ? 0 : -1, /*is_assumed=*/true};
}

std::optional<Bounds> KnownValues::assumed_bounds(NodeId node) const {
  const auto found = facts_.find(node);
  if (found == facts_.end() || !found->second.is_assumed) return std::nullopt;
  return found->second.bounds;
}

const KnownValues::Facts& KnownValues::facts(const graph::Graph& tape, NodeId node, int depth) {
  if (const auto found = facts_.find(node); found != facts_.end()) return found->second;
  const Dtype dtype = tape.node(node).dtype;
  Facts result{{.bounds = Bounds::of(dtype)}};
  if (depth < kMaxDepth) {
    const auto of = [&](NodeId operand) -> const Facts& { return facts(tape, operand, depth + 1); };
    if (!graph::is_float(dtype))
      result.bounds = bounds_of(tape, node, [&](NodeId operand) { return of(operand).bounds; });
    if (host_can_evaluate(tape, node)) result.work = tape.type(node).numel();
    for (const NodeId operand : tape.operands(node)) {
      if (result.work >= 0)
        result.work = of(operand).work < 0 ? -1 : result.work + of(operand).work;
    }
    if (result.work > kMaxWork) result.work = -1;
  }
  return facts_[node] = result;
}

Elements KnownValues::elements(const graph::Graph& tape, NodeId node) {
  Computed computed;
  return facts(tape, node).work >= 0 ? compute(tape, node, computed) : nullptr;
}

Elements KnownValues::compute(const graph::Graph& tape, NodeId node, Computed& computed) const {
  if (const Elements& given = facts_.at(node).elements) return given;
  if (const auto found = computed.find(node); found != computed.end()) return found->second;
  std::vector<Elements> operands;
  for (const NodeId operand : tape.operands(node))
    operands.push_back(compute(tape, operand, computed));
  return computed[node] = evaluate_on_host(tape, node, operands);
}

std::shared_ptr<const Known> KnownValues::summary(const graph::Graph& tape, NodeId node,
                                                  bool is_update) {
  if (!is_index(tape.node(node).dtype)) return nullptr;
  const bool is_cheap =
      facts(tape, node).work <= (is_update ? kMaxWorkForUpdate : kMaxWorkForOutput);
  const Elements all = is_cheap ? elements(tape, node) : nullptr;
  return std::make_shared<Known>(
      Known{.bounds = all ? Bounds::around(*all) : bounds(tape, node), .elements = all});
}

}  // namespace tarry::lazy
