#include "executable/card.h"

#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include <nlohmann/json.hpp>

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringRef.h>
#include <llvm/Support/JSON.h>
#include <llvm/Support/MemoryBuffer.h>

#include "graph/fail.h"
#include "support/environment.h"
#include "support/settings.h"

namespace tarry {
namespace {

using Json = nlohmann::json;

constexpr int kOldestCapability = 80;
constexpr int kDeepest = 8;
/// A number beyond these was meant in another unit, such as GB or microseconds.
constexpr int64_t kLeastAmount = 1'000'000;
constexpr double kLongestLaunch = 0.01;

struct BuiltIn {
  std::string_view name;
  int capability;
  Card::Hardware hardware;
  double bytes_per_second;
  /// In TFLOP/s.
  double halves, tf32, float32, float64;
  /// In GB/s.
  double link, network;

  Card card() const {
    // Both are the SXM models of 80 GB, less what the driver keeps.
    constexpr int64_t kMemoryBytes = int64_t{79} << 30;
    return {.name = std::string(name),
            .processor = fmt::format("sm_{}", capability),
            .memory_bytes = kMemoryBytes,
            .bytes_per_second = bytes_per_second,
            .flops_per_second = {{"bfloat16", 1e12 * halves},
                                 {"float16", 1e12 * halves},
                                 {"tf32", 1e12 * tf32},
                                 {"float32", 1e12 * float32},
                                 {"float64", 1e12 * float64}},
            .launch_seconds = 2e-6,
            .link_bytes_per_second = 1e9 * link,
            .network_bytes_per_second = 1e9 * network};
  }
};

constexpr std::array kBuiltIn = {
    BuiltIn{"a100", 80, {108, 2.03904e12}, 1.7e12, 220, 110, 18, 18, 230, 160},
    BuiltIn{"h100", 90, {132, 3.35232e12}, 2.8e12, 600, 300, 50, 50, 360, 320},
};

/// 90 for sm_90.
std::optional<int> capability_of(llvm::StringRef processor) {
  int capability = 0;
  if (processor.split('_').second.getAsInteger(10, capability)) return std::nullopt;
  return capability;
}

/// The latest that is no later than that processor.
const BuiltIn& built_in_for(const std::string& processor) {
  const auto later = std::ranges::upper_bound(kBuiltIn, capability_of(processor).value_or(0), {},
                                              &BuiltIn::capability);
  return later == kBuiltIn.begin() ? *later : *std::prev(later);
}

double rate_in(std::string_view key, const Json& value) {
  if (!value.is_number() || value < kLeastAmount)
    fail("\"{}\" must be a number with no unit, such as 2.8e12, got {}", key, value.dump());
  return value;
}

int64_t memory_in(const Json& value) {
  const int64_t bytes =
      parse_size("\"memory\"", value.is_string() ? value.get<std::string>() : value.dump());
  if (bytes < kLeastAmount)
    fail(R"("memory" must be in bytes, or a size such as "80GB", got {})", value.dump());
  return bytes;
}

double launch_seconds_in(const Json& value) {
  if (!value.is_number() || value < 0 || value > kLongestLaunch)
    fail("\"launch_seconds\" must be in seconds, such as 2e-6, got {}", value.dump());
  return value;
}

std::string processor_in(const Json& file) {
  if (!file.is_object() || !file.contains("processor"))
    fail(R"(expected an object that has at least a processor, as in {{"processor": "sm_90"}})");
  const Json& given = file["processor"];
  std::string processor =
      given.is_string() ? llvm::StringRef(given.get<std::string>()).lower() : "";
  if (!processor.starts_with("sm_") || capability_of(processor) < kOldestCapability)
    fail(R"("processor" must be "sm_{}" or a later one, got {})", kOldestCapability, given.dump());
  return processor;
}

void read_flops(const Json& given, Card& card) {
  const auto dtypes =
      fmt::to_string(fmt::join(llvm::make_first_range(card.flops_per_second), ", "));
  if (!given.is_object()) fail("\"flops_per_second\" must be an object with some of {}", dtypes);
  for (const auto& [dtype, rate] : given.items()) {
    if (!card.flops_per_second.contains(dtype))
      fail("\"flops_per_second\" has no \"{}\". It has {}", dtype, dtypes);
    card.flops_per_second[dtype] = rate_in(dtype, rate);
  }
}

/// What the file leaves out is as on the nearest built-in card.
Card described_by(const Json& file, const std::string& name) {
  const std::string processor = processor_in(file);
  Card card = Card::nearest_to(processor);
  card.name = name;
  card.processor = processor;
  for (const auto& [key, value] : file.items()) {
    if (key == "memory") {
      card.memory_bytes = memory_in(value);
    } else if (key == "bytes_per_second") {
      card.bytes_per_second = rate_in(key, value);
    } else if (key == "flops_per_second") {
      read_flops(value, card);
    } else if (key == "launch_seconds") {
      card.launch_seconds = launch_seconds_in(value);
    } else if (key == "link_bytes_per_second") {
      card.link_bytes_per_second = rate_in(key, value);
    } else if (key == "network_bytes_per_second") {
      card.network_bytes_per_second = rate_in(key, value);
    } else if (key != "processor") {
      fail(
          "a card has no \"{}\". It has processor, memory, bytes_per_second, flops_per_second, "
          "launch_seconds, link_bytes_per_second and network_bytes_per_second",
          key);
    }
  }
  return card;
}

}  // namespace

Card Card::named(const std::string& name) {
  std::vector<std::string_view> known;
  for (const BuiltIn& each : kBuiltIn) {
    if (llvm::StringRef(name).equals_insensitive(each.name)) return each.card();
    known.push_back(each.name);
  }
  const auto file = llvm::MemoryBuffer::getFile(expand_tilde(name).string());
  if (!file) {
    fail("dry:{}: a card is {} or a file that describes one, and that file cannot be read: {}",
         name, fmt::join(known, ", "), file.getError().message());
  }
  try {
    const llvm::StringRef text = (*file)->getBuffer();
    // Quoting a value in a message recurses as deeply as it nests.
    const auto refuse_nests = [](int depth, Json::parse_event_t, const Json&) {
      if (depth > kDeepest) fail("the file nests more deeply than a card does");
      return true;
    };
    return described_by(Json::parse(text.begin(), text.end(), refuse_nests,
                                    /*allow_exceptions=*/true, /*ignore_comments=*/true),
                        name);
  } catch (const Json::exception& error) {
    fail("dry:{}: the file is not JSON in UTF-8: {}", name,
         llvm::json::isUTF8(error.what()) ? error.what() : llvm::json::fixUTF8(error.what()));
  } catch (const Error& error) {
    fail("dry:{}: {}", name, error.what());
  }
}

Card Card::nearest_to(const std::string& processor) { return built_in_for(processor).card(); }

Card Card::scaled_to(const std::string& processor, int64_t memory_bytes, Hardware hardware) {
  const BuiltIn& nearest = built_in_for(processor);
  Card card = nearest.card();
  card.processor = processor;
  card.memory_bytes = memory_bytes;
  // A GPU that shares the host's memory has no clock of its own to tell.
  if (hardware.peak_bytes_per_second > 0)
    card.bytes_per_second *=
        hardware.peak_bytes_per_second / nearest.hardware.peak_bytes_per_second;
  for (auto& [dtype, rate] : card.flops_per_second)
    rate *= static_cast<double>(hardware.multiprocessors) / nearest.hardware.multiprocessors;
  return card;
}

}  // namespace tarry
