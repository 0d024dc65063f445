#include "support/settings.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <filesystem>
#include <span>
#include <string_view>

#include <unistd.h>

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringRef.h>
#include <llvm/Support/Threading.h>

#include "graph/fail.h"
#include "support/environment.h"

namespace tarry {
namespace {

constexpr int kMaxThreads = 1024;

constexpr std::array kOn = {"1", "on", "true", "yes", "t", "y"};
constexpr std::array kOff = {"0", "off", "false", "no", "f", "n"};
constexpr std::array kReadOnly = {"read-only", "read_only", "read only", "readonly", "ro"};

bool is_one_of(std::string_view text, std::span<const char* const> words) {
  return llvm::is_contained(words, llvm::StringRef(text).lower());
}

std::optional<tarry::Device> read_device() {
  const std::string_view name = variable("TARRY_DEVICE");
  if (name.empty()) return std::nullopt;
  try {
    return name;
  } catch (const Error& error) {
    fail("TARRY_DEVICE: {}", error.what());
  }
}

int read_number(const char* name, int least, int most, int unset) {
  const std::string_view text = variable(name);
  if (text.empty()) return unset;
  int number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end() || number < least || number > most) {
    fail("{}: expected a number from {} to {}, got '{}'", name, least, most, text);
  }
  return number;
}

int share_of_cores(const Launch& launch) {
  const auto allowed =
      static_cast<int>(llvm::heavyweight_hardware_concurrency().compute_thread_count());
  // Unlike torchrun, mpirun may have dealt the cores out already.
  const int shared =
      launch.mpi_ranks > 1 ? static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN)) : allowed;
  return std::max(std::min(allowed, shared / launch.local_ranks), 1);
}

bool read_switch(const char* name, bool unset) {
  const std::string_view text = variable(name);
  if (text.empty()) return unset;
  if (is_one_of(text, kOn)) return true;
  if (is_one_of(text, kOff)) return false;
  fail("{}: expected 1 or 0, on or off, true or false, or yes or no, got '{}'", name, text);
}

std::string cache_folder() {
  const std::filesystem::path chosen = expand_tilde(variable("TARRY_CACHE_DIR"));
  const std::filesystem::path caches = expand_tilde(variable("XDG_CACHE_HOME"));
  const std::filesystem::path home = variable("HOME");
  // Absolute, so that it stays where it is when the program changes its directory.
  std::error_code no_directory;
  if (!chosen.empty()) return std::filesystem::absolute(chosen, no_directory);
  if (caches.is_absolute()) return caches / "tarry";
  return home.empty() ? "" : home / ".cache" / "tarry";
}

}  // namespace

Launch Launch::from_environment() {
  const auto either = [](const char* by_torchrun, const char* by_mpirun, int least) {
    // Some tools set LOCAL_RANK to -1, for a process on its own.
    const int given = read_number(by_torchrun, -1, INT32_MAX, -1);
    return given >= least ? given : read_number(by_mpirun, least, INT32_MAX, least);
  };
  return {.local_rank = either("LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", 0),
          .local_ranks = either("LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", 1),
          .mpi_ranks = read_number("OMPI_COMM_WORLD_SIZE", 1, INT32_MAX, 1)};
}

Settings Settings::from_environment() {
  const Launch launch = Launch::from_environment();
  const std::optional<tarry::Device> device = read_device();
  const bool has_index = llvm::StringRef(variable("TARRY_DEVICE")).contains(':');
  const std::string_view limit = variable("TARRY_MEMORY_LIMIT");
  return {.device = device,
          .any_gpu = device == Device::cuda() && !has_index,
          .launch = launch,
          .threads = read_number("TARRY_NUM_THREADS", 1, kMaxThreads, share_of_cores(launch)),
          .memory_limit =
              limit.empty() ? std::nullopt : std::optional(parse_size("TARRY_MEMORY_LIMIT", limit)),
          .donate = read_switch("TARRY_DONATE", true),
          .cuda_graphs = read_switch("TARRY_CUDA_GRAPHS", true),
          .explain = read_switch("TARRY_EXPLAIN", false),
          .cache = CacheSettings::from_environment()};
}

CacheSettings CacheSettings::from_environment() {
  const std::string_view mode = variable("TARRY_CACHE");
  const bool is_off = is_one_of(mode, kOff);
  const bool is_read_only = is_one_of(mode, kReadOnly);
  if (!mode.empty() && !is_one_of(mode, kOn) && !is_off && !is_read_only) {
    fail("TARRY_CACHE: expected on, off or read-only, got '{}'", mode);
  }
  CacheSettings settings{.enabled = !is_off,
                         .read_only = is_read_only,
                         .shared = read_switch("TARRY_CACHE_SHARED", false),
                         .folder = cache_folder()};
  if (const std::string_view size = variable("TARRY_CACHE_SIZE"); !size.empty()) {
    settings.max_bytes = parse_size("TARRY_CACHE_SIZE", size);
  }
  return settings;
}

int64_t parse_size(std::string_view what, std::string_view text) {
  constexpr std::string_view kPrefixes = "kmgt";
  constexpr double kLargest = 1e18;
  double amount = 0;
  const auto [end, error] =
      std::from_chars(llvm::StringRef(text).ltrim().begin(), text.end(), amount);
  const std::string lowered = llvm::StringRef(end, text.end() - end).trim().lower();
  llvm::StringRef unit = lowered;
  if (const size_t power = unit.empty() ? std::string_view::npos : kPrefixes.find(unit.front());
      power != std::string_view::npos) {
    unit = unit.drop_front();
    amount *= std::pow(unit.consume_front("i") ? 1024 : 1000, power + 1);
  }
  const bool in_range = amount >= 0 && amount < kLargest;
  if (error != std::errc() || !in_range || (!unit.empty() && unit != "b")) {
    fail("{}: expected a size such as 500M or 2GiB, got '{}'", what, text);
  }
  return static_cast<int64_t>(amount);
}

}  // namespace tarry
