#include "lazy/recording/session.h"

#include <utility>

#include "graph/fail.h"
#include "inspection/words.h"
#include "lazy/recording/despite_errors.h"
#include "lazy/recording/watchers.h"
#include "runtime/warning.h"

namespace tarry::lazy {
namespace {

/// The share of the device's memory that dead inputs may hold before they force a cut.
constexpr int64_t kPinnedShare = 16;

}  // namespace

Session::Session(Device place, std::unique_ptr<runtime::Device> device, Executables::Setup setup)
    : place_(place),
      device_(std::move(device)),
      executables_(*device_, counts_, std::move(setup)) {}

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

void Session::cut(const Cut& cut, int stream) {
  if (stream != 0 && recording(0).has_collectives()) cut_alone(cut, 0);
  cut_alone(cut, stream);
}

void Session::cut_alone(const Cut& cut, int stream) {
  Track& own = track(stream);
  Recording& recording = own.recording;
  if (!recording.has_pending()) return;
  const double recorded_for = runtime::now() - own.started;
  try {
    recording.flatten(step_);
    const graph::Hash hash = step_.graph.hash();
    std::shared_ptr<const runtime::Executable> executable = executables_.find(hash, step_.graph);
    if (!executable) executable = executables_.obtain(hash, step_.graph, origin_of(cut, own));
    if (guards().against_lost_buffers > 0) check_donation(origin_of(cut, own), *executable);

    runtime::Profiling profiling{.log = step_log()};
    if (profiling.log) profiling.device = place_.str();
    recording.commit(step_, device_->stream(stream).run(executable, step_.inputs, step_.scalars,
                                                        std::move(profiling)));
    step_.inputs.clear();
    counts_.add_run(hash, step_.graph.size(), *executable);
    counts_.recordings.add(recorded_for);
    own.previous_cut = cut;
  } catch (const GuardTripped&) {
    step_.inputs.clear();
    throw;
  } catch (const std::exception& error) {
    step_.inputs.clear();
    recording.abandon();
    throw runtime::DeviceError(fmt::format(
        "the step was dropped, and tensors are as they were before it: {}", error.what()));
  }
}

proto::Origin Session::origin_of(const Cut& cut, const Track& track) {
  proto::Origin origin;
  *origin.mutable_cut() = cut.message();
  *origin.mutable_previous_cut() = track.previous_cut.message();
  for (std::string& name : track.recording.flattened_input_names())
    origin.add_input_names(std::move(name));
  return origin;
}

void Session::check_donation(const proto::Origin& origin,
                             const runtime::Executable& executable) const {
  for (size_t i = 0; i < executable.outputs().size(); ++i) {
    const uint32_t input = step_.graph.outputs()[i].previous;
    if (input == graph::kNone || executable.outputs()[i].donor == input) continue;
    throw GuardTripped(fmt::format(
        "DonationGuard: at {}, {} of {} is updated in place but not donated: {}",
        inspection::cut_text(origin.cut()), inspection::input_text(origin, input),
        inspection::type_text(step_.graph.type(step_.graph.inputs()[input].node)),
        inspection::reason_for(executable.message().inputs(static_cast<int>(input)).verdict())));
  }
}

void Session::cut_for_size(Recording& recording) {
  if (!warned_of_size_) {
    warned_of_size_ = true;
    runtime::warn(
        "a recording reached {} nodes and {} bytes of dead inputs, so it was cut. Call mark_step() "
        "at the end of each step.",
        recording.tape().size(), recording.pinned_bytes());
  }
  cut({.cause = "the limit on a recording's size"}, recording.stream());
}

void Session::wait(const Cut& call, const std::function<void()>& action) {
  const double start = runtime::now();
  action();
  const double seconds = runtime::now() - start;
  lock()->counts().waits[inspection::cut_text(call.message())].add(seconds);
}

void Session::synchronize() {
  for_each_despite_errors(device_->streams(),
                          [](runtime::Stream* stream) { stream->synchronize(); });
}

}  // namespace tarry::lazy
