#include "lazy/files/safetensors.h"

#include <algorithm>
#include <array>
#include <set>
#include <tuple>

#include <nlohmann/json.hpp>

#include "graph/fail.h"

namespace tarry::lazy::safetensors {
namespace {

using Json = nlohmann::json;

constexpr std::string_view kMetadata = "__metadata__";
constexpr size_t kDataAlignment = 8;

constexpr auto kDtypeNames = std::to_array<std::pair<Dtype, std::string_view>>({
    {kBool, "BOOL"},
    {kUInt8, "U8"},
    {kInt8, "I8"},
    {kInt16, "I16"},
    {kInt32, "I32"},
    {kInt64, "I64"},
    {kFloat16, "F16"},
    {kBFloat16, "BF16"},
    {kFloat32, "F32"},
    {kFloat64, "F64"},
});
static_assert(kDtypeNames.size() == graph::kDtypes.size());

std::vector<int64_t> counts_in(const Json& entry, const char* key) {
  const auto is_count = [](const Json& value) {
    return value.is_number_unsigned() && value.get<uint64_t>() <= INT64_MAX;
  };
  if (!entry.contains(key) || !entry[key].is_array() ||
      !std::ranges::all_of(entry[key], is_count)) {
    fail("its {} must be a list of counts", key);
  }
  return entry[key];
}

Item parse_item(const std::string& name, const Json& entry, int64_t data_bytes) try {
  if (!entry.contains("dtype") || !entry["dtype"].is_string()) fail("it has no dtype");
  const std::string dtype = entry["dtype"];
  const auto* known =
      std::ranges::find(kDtypeNames, dtype, [](const auto& row) { return row.second; });
  if (known == kDtypeNames.end()) fail("Tarry has no dtype {}", dtype);
  const graph::Type type{.dtype = known->first, .sizes = counts_in(entry, "shape")};
  graph::check_sizes("its shape", type.sizes);

  const std::vector<int64_t> range = counts_in(entry, "data_offsets");
  if (range.size() != 2 || range[1] - range[0] != type.bytes()) {
    fail("{}{} takes {} bytes, but its offsets are [{}]", type.dtype, type.sizes, type.bytes(),
         fmt::join(range, ", "));
  }
  if (range[1] > data_bytes)
    fail("it ends at byte {} of {}, so the file may be cut short", range[1], data_bytes);
  return {.name = name, .type = type, .offset = range[0]};
} catch (const Error& error) {
  fail("the tensor '{}': {}", name, error.what());
}

void check_metadata(const Json& entry) {
  if (entry.is_null() || (entry.is_object() && std::ranges::all_of(entry, &Json::is_string)))
    return;
  fail("its {} must map strings to strings", kMetadata);
}

// Each entry is dropped once it is read. If they were kept, the JSON library would look through all
// of them again at the end of each.
std::vector<Item> parse_items(std::string_view header, int64_t data_bytes) {
  using enum Json::parse_event_t;
  std::vector<Item> items;
  std::string name;
  std::set<std::string> names;
  std::set<std::string> fields;
  const auto take = [&](int depth, Json::parse_event_t event, const Json& parsed) {
    if (depth == 0 && event == array_start) fail("its header is not a JSON object");
    if ((event == object_start && depth > 1) || (event == array_start && depth > 2))
      fail("'{}' is nested too deeply", name);
    if (event == key && depth == 2 && !fields.insert(parsed).second)
      fail("'{}' has {} twice", name, parsed.dump());
    if (depth != 1 || event == object_start || event == array_start) return true;
    if (event == key) {
      name = parsed;
      fields.clear();
      if (!names.insert(name).second) fail("the tensor '{}' is there twice", name);
      return true;
    }
    name == kMetadata ? check_metadata(parsed)
                      : items.push_back(parse_item(name, parsed, data_bytes));
    return false;
  };
  // The library would take a zero byte for the end, and not look at what follows.
  if (header.find('\0') != std::string_view::npos ||
      !Json::parse(header, take, /*allow_exceptions=*/false).is_object()) {
    fail("its header is not a JSON object");
  }
  return items;
}

}  // namespace

std::string lay_out(std::vector<Item>& items) {
  // With the widest elements first, each tensor is aligned for whoever maps the file.
  std::ranges::sort(items, {}, [](const Item& item) {
    return std::pair(-graph::info(item.type.dtype).bytes, item.name);
  });
  // The transformers library looks for this.
  Json entries = {{kMetadata, {{"format", "pt"}}}};
  int64_t offset = 0;
  for (Item& item : items) {
    if (item.name == kMetadata) fail("no tensor may be named {}", kMetadata);
    item.offset = offset;
    offset += item.type.bytes();
    entries[item.name] = {{"dtype", std::ranges::find(kDtypeNames, item.type.dtype,
                                                      [](const auto& row) { return row.first; })
                                        ->second},
                          {"shape", std::vector(item.type.sizes.begin(), item.type.sizes.end())},
                          {"data_offsets", {item.offset, offset}}};
  }
  try {
    std::string header = entries.dump();
    header.append(-header.size() % kDataAlignment, ' ');
    if (header.size() > kMaxHeaderBytes)
      fail("its header would take {} bytes, and readers refuse over {}", header.size(),
           kMaxHeaderBytes);
    return header;
  } catch (const Json::type_error&) {
    fail("a name is not UTF-8");
  }
}

std::vector<Item> parse(std::string_view header, int64_t data_bytes) {
  std::vector<Item> items = parse_items(header, data_bytes);
  std::ranges::sort(items, {},
                    [](const Item& item) { return std::pair(item.offset, item.type.bytes()); });
  int64_t end = 0;
  for (const Item& item : items) {
    if (item.offset < end) fail("the tensor '{}' overlaps '{}'", item.name, (&item - 1)->name);
    if (item.offset > end) fail("there is a gap before the tensor '{}'", item.name);
    end += item.type.bytes();
  }
  if (end != data_bytes) fail("{} bytes follow the last tensor", data_bytes - end);
  return items;
}

}  // namespace tarry::lazy::safetensors
