#include "tests/simulator/driver/settings.h"

#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <utility>

#include <fmt/core.h>

namespace simulator {
namespace {

template <class T>
void read_variable(const char* name, T& setting) {
  const char* value = std::getenv(name);
  if (value == nullptr) return;
  const std::string_view text = value;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), setting);
  if (error == std::errc() && end == text.end() && std::cmp_greater_equal(setting, 0)) return;
  fmt::print(stderr, "simulated GPU: {} must be a whole number, not '{}'\n", name, text);
  std::_Exit(EXIT_FAILURE);
}

bool is_data_center(int sm) { return sm == 80 || (sm >= 90 && sm < 110); }

}  // namespace

Settings Settings::from_environment() {
  Settings settings;
  read_variable("SIMULATED_GPU_COUNT", settings.device_count);
  read_variable("SIMULATED_GPU_SM", settings.sm);
  read_variable("SIMULATED_GPU_SM_COUNT", settings.sm_count);
  read_variable("SIMULATED_GPU_MEMORY", settings.memory_bytes);
  read_variable("SIMULATED_GPU_SEED", settings.seed);
  read_variable("SIMULATED_GPU_TF32", settings.uses_tf32);
  return settings;
}

int Settings::max_shared_bytes() const {
  if (!is_data_center(sm)) return 99 * 1024;
  return (sm == 80 ? 163 : 227) * 1024;
}

int Settings::max_threads_per_sm() const { return is_data_center(sm) ? 2048 : 1536; }

}  // namespace simulator
