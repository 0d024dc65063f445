#include "runtime/device.h"

#include <utility>

#include "graph/fail.h"

namespace tarry::runtime {

Stream& Device::stream(int number) {
  const std::scoped_lock lock(streams_mutex_);
  if (!streams_.contains(number)) streams_.emplace(number, make_stream(number));
  return *streams_[number];
}

std::vector<Stream*> Device::streams() const {
  const std::scoped_lock lock(streams_mutex_);
  std::vector<Stream*> made;
  made.reserve(streams_.size());
  for (const auto& [number, stream] : streams_) made.push_back(stream.get());
  return made;
}

void Device::close_streams() { streams_.clear(); }

void Device::check_could_fit(const proto::Executable& message) {
  allocator().check_within_limit(message.arena_bytes());
  for (const auto& output : message.outputs()) allocator().check_within_limit(output.bytes());
}

std::shared_ptr<const Executable> Device::load(proto::Executable message) {
  if (message.target() != target().name()) {
    fail("executable: compiled for {}, but the device is {}", message.target(), target().name());
  }
  // A step that can never fit would otherwise fail on some limit of a library, in that one's words.
  check_could_fit(message);
  return link(std::move(message));
}

}  // namespace tarry::runtime
