#include "lazy/recording/session.h"

#include <utility>

#include "engine/watchers.h"
#include "graph/fail.h"
#include "inspection/words.h"
#include "support/despite_errors.h"
#include "support/warning.h"

namespace tarry::lazy {
namespace {

/// The share of the device's memory that dead inputs may hold before they force a cut.
constexpr int64_t kPinnedShare = 16;

}  // namespace

Session::Session(Device place, std::unique_ptr<runtime::Device> device, engine::Setup setup)
    : place_(place), device_(std::move(device)), engine_(*device_, place.str(), std::move(setup)) {}

Session::Track& Session::add_track(int stream) {
  tracks_[stream] = std::make_unique<Track>(
      Track{.recording = Recording(stream),
            .limit = {GrowthLimit::kDefaultNodes, device_->allocator().limit() / kPinnedShare}});
  return *tracks_[stream];
}

std::vector<int> Session::streams() const {
  std::vector<int> numbers;
  for (const auto& track : tracks_) {
    if (track) numbers.push_back(track->recording.stream());
  }
  return numbers;
}

void Session::move_storage(Storage& storage, int stream) {
  // This is in the middle of an op on another stream, whose tape must stay as it is.
  if (storage.is_pending()) cut_alone({.cause = "a use on another stream"}, storage.stream);
  recording(storage.stream).let_go(storage);
  storage.stream = stream;
}

void Session::cut(const CutSite& cut, int stream) {
  if (stream != 0 && recording(0).has_collectives()) cut_alone(cut, 0);
  cut_alone(cut, stream);
}

void Session::cut_alone(const CutSite& cut, int stream) {
  Track& own = track(stream);
  Recording& recording = own.recording;
  if (!recording.has_pending()) return;
  const double recorded_for = now() - own.started;
  const auto drop = [&](const std::exception& cause) {
    flattened_.inputs.clear();
    recording.abandon();
    return fmt::format("the step was dropped, and tensors are as they were before it: {}",
                       cause.what());
  };
  const auto others_sleep = mutex_.hold_long();
  try {
    recording.flatten(flattened_);
    recording.commit(flattened_, engine_.run({.graph = flattened_.graph,
                                              .inputs = flattened_.inputs,
                                              .scalars = flattened_.scalars,
                                              .stream = stream,
                                              .origin = [&] { return origin_of(cut, own); }}));
    flattened_.inputs.clear();
    engine_.with_counts([&](engine::Counts& counts) { counts.recordings.add(recorded_for); });
    own.previous_cut = cut;
  } catch (const engine::GuardTripped&) {
    flattened_.inputs.clear();
    throw;
  } catch (const runtime::OutOfMemory& error) {
    throw runtime::OutOfMemory(drop(error));
  } catch (const std::exception& error) {
    throw runtime::DeviceError(drop(error));
  }
}

proto::Origin Session::origin_of(const CutSite& cut, const Track& track) {
  proto::Origin origin;
  *origin.mutable_cut() = cut.message();
  *origin.mutable_previous_cut() = track.previous_cut.message();
  for (std::string& name : track.recording.flattened_input_names())
    origin.add_input_names(std::move(name));
  return origin;
}

void Session::cut_for_size(Recording& recording) {
  if (!warned_of_size_) {
    warned_of_size_ = true;
    warn(
        "a recording reached {} nodes and {} bytes of dead inputs, so it was cut. Call mark_step() "
        "at the end of each step.",
        recording.tape().size(), recording.pinned_bytes());
  }
  cut({.cause = "the limit on a recording's size"}, recording.stream());
}

void Session::wait(const CutSite& call, const std::function<void()>& action) {
  const double start = now();
  action();
  const double seconds = now() - start;
  const std::string place = inspection::cut_text(call.message());
  engine_.with_counts([&](engine::Counts& counts) { counts.waits[place].add(seconds); });
}

void Session::synchronize() {
  for_each_despite_errors(device_->streams(),
                          [](runtime::Stream* stream) { stream->synchronize(); });
}

}  // namespace tarry::lazy
