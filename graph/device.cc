#include "tarry/device.h"

#include <charconv>
#include <ostream>

#include "graph/fail.h"

namespace tarry {

Device::Device(std::string_view name) {
  constexpr std::string_view kNumbered = "cuda:";
  if (name == "cpu") return;
  index_ = 0;
  if (name == "cuda") return;
  if (name.starts_with(kNumbered)) {
    const auto [end, error] = std::from_chars(name.begin() + kNumbered.size(), name.end(), index_);
    if (error == std::errc() && end == name.end() && index_ >= 0) return;
  }
  fail("a device is cpu, cuda or cuda:N, got '{}'", name);
}

Device Device::cuda(int index) { return fmt::format("cuda:{}", index); }

std::string Device::str() const { return *this == cpu() ? "cpu" : fmt::format("cuda:{}", index_); }

std::ostream& operator<<(std::ostream& out, const Device& device) { return out << device.str(); }

}  // namespace tarry
