// The input is a graph's body in protobuf's text format, or else a file of the cache. No mutation
// would get past a file's checksums, so it is also read with those put right.

#include <algorithm>
#include <cstring>
#include <utility>

#include <google/protobuf/text_format.h>

#include "executable/entry.h"
#include "executable/envelope.h"
#include "runtime/executable.h"
#include "runtime/frame.h"
#include "tarry/error.h"
#include "tests/fuzzers/target.h"

namespace tarry::cache {

const char* const kBuildId = "fuzzer";

namespace {

constexpr std::string_view kKey = "key";

std::string resealed(std::string_view file) {
  constexpr size_t kSummarySizeAt = 12;
  const size_t header_bytes = seal(kKey, "", "").size();
  if (file.size() < header_bytes) return "";
  uint32_t summary_bytes = 0;
  std::memcpy(&summary_bytes, &file[kSummarySizeAt], sizeof summary_bytes);
  file.remove_prefix(header_bytes);
  const size_t split = std::min<size_t>(summary_bytes, file.size());
  return seal(kKey, file.substr(0, split), file.substr(split));
}

/// Follows its numbers as loading and running it would.
void follow(const Entry& entry) {
  const proto::Executable& message = entry.executable;
  const runtime::Executable loaded(message);
  const size_t inputs = entry.request.graph.inputs().size();
  for (const runtime::Executable::Output& output : loaded.outputs())
    test::require(!output.donor || *output.donor < inputs, "a donor is an input");
  const size_t words =
      runtime::kFirstInputWord + inputs + loaded.outputs().size() + message.scalar_count();
  for (const proto::Executable::Step& step : message.steps()) {
    if (!step.has_launch()) continue;
    test::require(std::cmp_less(step.launch().kernel(), message.kernels_size()),
                  "the kernel is there");
    for (const auto& argument : step.launch().arguments())
      test::require(runtime::Binding::of(message, argument).word < words,
                    "an argument is in the frame");
  }
}

void read_kernel(std::string_view file) {
  std::string code;
  try {
    code = parse_kernel(kKey, file);
  } catch (const Error&) {
    return;
  }
  test::require(parse_kernel(kKey, serialize_kernel(kKey, code)) == code, "it comes back equal");
}

void read_graph(std::string_view file) {
  Entry entry;
  try {
    entry = Entry::parse(kKey, file);
  } catch (const Error&) {
    return;
  }
  follow(entry);
  const Entry again = Entry::parse(
      entry.request.key(), serialize(entry.request, entry.executable, entry.compile_seconds));
  test::require(again.request.graph == entry.request.graph, "it comes back equal");
}

}  // namespace
}  // namespace tarry::cache

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  namespace cache = tarry::cache;
  const std::string given(tarry::test::as_text(data, size));
  if (tarry::proto::GraphBody body; google::protobuf::TextFormat::ParseFromString(given, &body)) {
    cache::read_graph(cache::seal(cache::kKey, "", body.SerializeAsString()));
    return 0;
  }
  for (const std::string& file : {given, cache::resealed(given)}) {
    cache::read_kernel(file);
    cache::read_graph(file);
  }
  return 0;
}
