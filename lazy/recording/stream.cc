#include "tarry/stream.h"

#include "lazy/recording/sessions.h"
#include "lazy/recording/thread_modes.h"

namespace tarry {

Stream::Stream(Device device)
    : Stream(device, lazy::session_of(device).lock()->next_side_stream()) {}

void Stream::synchronize(std::source_location where) const {
  const auto call = lazy::CutSite::by("synchronize()", where);
  lazy::Session& session = lazy::session_of(device_);
  for (const int each : {number_, lazy::recording_number(number_)}) session.lock()->cut(call, each);
  session.wait(call, [&] { session.device().stream(number_).synchronize(); });
}

Stream default_stream(Device device) { return {device, 0}; }
Stream current_stream(Device device) { return {device, lazy::stream_number(device)}; }

StreamGuard::StreamGuard(const Stream& stream)
    : ModeGuard([&](lazy::Modes& modes) {
        std::erase_if(modes.streams,
                      [&](const auto& chosen) { return chosen.first == stream.device_; });
        modes.streams.emplace_back(stream.device_, stream.number_);
      }) {}

}  // namespace tarry
