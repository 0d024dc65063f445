// The input is a header on one line, and then the tensors' data.

#include "lazy/files/safetensors.h"

#include <map>

#include "tarry/error.h"
#include "tests/fuzzers/target.h"

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace tarry;
  namespace safetensors = lazy::safetensors;
  const std::string_view input = test::as_text(data, size);
  const std::string_view header = input.substr(0, input.find('\n'));
  const auto data_bytes = static_cast<int64_t>(size - header.size());
  std::vector<safetensors::Item> items;
  try {
    items = safetensors::parse(header, data_bytes);
  } catch (const Error&) {
    return 0;
  }

  const auto types_of = [&](const std::vector<safetensors::Item>& listed) {
    std::map<std::string, graph::Type> types;
    int64_t end = 0;
    for (const auto& [name, type, offset] : listed) {
      test::require(offset == end, "each tensor starts where the last ends");
      test::require(types.emplace(name, type).second, "no name is there twice");
      end += type.bytes();
    }
    test::require(end == data_bytes, "the tensors cover the data");
    return types;
  };
  const auto types = types_of(items);
  test::require(types_of(safetensors::parse(safetensors::lay_out(items), data_bytes)) == types,
                "it comes back equal");
  return 0;
}
