// A cut usually makes one graph of a recording. It makes several when something must be known
// first:
//
//   while there is pending work:
//     checks are left undecided      run what decides them, wait, drop what fails, and go on
//     a read would keep too much     run only what the read needs, and leave the rest pending
//     otherwise                      run all of it; if memory runs out, drop the largest and go on
//
// Each graph is *flattened* from the tape by the Recording, queued by the Engine, and then
// *committed*, which gives the storages their new buffers.

#include "lazy/recording/session.h"

#include <algorithm>
#include <atomic>
#include <optional>
#include <utility>

#include "engine/watchers.h"
#include "graph/fail.h"
#include "inspection/words.h"
#include "lazy/recording/op_lines.h"
#include "lazy/recording/oversized.h"
#include "support/despite_errors.h"
#include "support/process.h"
#include "support/warning.h"

namespace tarry::lazy {
namespace {

/// The share of the device's memory that dead inputs may hold before they force a cut.
constexpr int64_t kDeadInputShare = 16;
/// Dead uploads of this size force a cut at the next upload, which is where a loop's turn begins.
constexpr int64_t kMaxDeadUploadBytes = int64_t{4} << 20;

/// The graphs of a training loop have all come by then.
constexpr int kCutsWithLines = 16;

/// For the tensors that a failed cut leaves without a value.
FailureRef failure_of_cut(const std::exception& cause) {
  return Failure::reported(std::make_exception_ptr(runtime::DeviceError(fmt::format(
      "the tensor has no value, because the step that was to compute it failed ({})",
      dynamic_cast<const runtime::OutOfMemory*>(&cause) ? "for lack of memory" : cause.what()))));
}

}  // namespace

Session::Session(Device place, std::unique_ptr<runtime::Device> device, engine::Setup setup)
    : place_(place), device_(std::move(device)), engine_(*device_, place.str(), std::move(setup)) {}

Session::Track& Session::add_track(int stream) {
  tracks_[stream] = std::make_unique<Track>(Track{
      .recording = Recording(stream),
      .limit = {GrowthLimit::kDefaultNodes, device_->allocator().capacity() / kDeadInputShare}});
  want_lines(cuts_with_lines_);
  return *tracks_[stream];
}

void Session::want_lines(int cuts) {
  cuts_with_lines_ = cuts;
  const bool are_wanted = cuts > 0 || device_->capabilities().is_dry || engine::step_log();
  for (const auto& track : tracks_) {
    if (track && are_wanted != (track->lines != nullptr))
      track->lines = are_wanted ? std::make_shared<OpLines>() : nullptr;
  }
}

void Session::want_lines_for(int cuts) {
  track(0);
  want_lines(std::max(cuts, cuts_with_lines_));
}

void Session::set_memory_limit(std::optional<int64_t> bytes) {
  device_->allocator().set_limit(bytes.value_or(INT64_MAX));
  track(0);
  want_lines(bytes ? kCutsWithLines : 0);
}

void Session::note_line(Track& track) { track.lines->note(track.recording); }

std::vector<int> Session::streams() const {
  std::vector<int> numbers;
  for (const auto& track : tracks_) {
    if (track && track->recording.stream() != kCaptureStream)
      numbers.push_back(track->recording.stream());
  }
  return numbers;
}

void Session::move_storage(Storage& storage, int stream) {
  // This is in the middle of an op on another stream, whose tape must stay as it is.
  if (storage.is_pending())
    cut_one_stream({.cause = "a use on another stream"}, storage.stream, &storage);
  recording(storage.stream).let_go(storage);
  storage.stream = stream;
}

void Session::cut(const CutSite& site, int stream, const Storage* to_read) {
  if (stream == 0) note_shared_cut();
  if (stream != 0 && recording(0).has_collectives()) cut_one_stream(site, 0);
  cut_one_stream(site, stream, to_read);
}

void Session::note_shared_cut() {
  static std::atomic<unsigned> handed_out = 0;
  const std::thread::id previous = std::exchange(last_to_cut_, std::this_thread::get_id());
  DefaultRecording& own = DefaultRecording::of_thread();
  if (previous == last_to_cut_ || previous == std::thread::id() || own.is_fixed) return;
  if (own.number == 0 && recording(0).has_work_of_other_threads())
    own.number = kCaptureStream + 1 + static_cast<int>(handed_out++ % kThreadRecordings);
}

void Session::cut_one_stream(const CutSite& site, int stream, const Storage* needed) {
  if (is_capturing()) fail("{} needs a cut, so it cannot be replayed", site.cause);
  // What has outlived its capture is not pending.
  if (stream == kCaptureStream) return;
  Track& own = track(stream);
  Recording& recording = own.recording;
  if (needed != nullptr) recording.demand(*needed);
  if (!recording.has_pending()) return recording.tidy();
  if (!own.previous_cut.is_read) own.held_before_reads = device_->allocator().stats().allocated;
  const double recorded_for = now() - own.started;
  const auto others_sleep = mutex_.hold_long();
  std::optional<std::string> shortage;
  recording.drop_dependents();
  FailureRef lost_collective = recording.lost_collective();
  for (bool goes_on = true; goes_on && recording.has_pending();) {
    try {
      goes_on = run_next_graph(site, own, needed);
      if (recording.lost_collective()) lost_collective = recording.lost_collective();
    } catch (const engine::GuardTripped&) {
      if (!shortage) throw;
      // What was dropped matters more, and the guard will trip again at the next cut.
      break;
    } catch (const runtime::OutOfMemory& error) {
      if (drop_oversized(recording, error) && !shortage) shortage = error.what();
    } catch (const std::exception& error) {
      recording.abandon(failure_of_cut(error));
      throw runtime::DeviceError(fmt::format(
          "the step was dropped, and tensors are as they were before it: {}", error.what()));
    }
  }
  recording.tidy();
  if (shortage || cuts_with_lines_ > 0)
    want_lines(shortage ? kCutsWithLines : cuts_with_lines_ - 1);
  if (shortage) {
    // Any further lines list what was alive.
    throw runtime::OutOfMemory(shortage->insert(std::min(shortage->find('\n'), shortage->size()),
                                                ". What depends on that allocation was dropped"));
  }
  // The other ranks are waiting, and this one might not read for a long time.
  if (lost_collective) lost_collective->report();
  engine_.with_counts([&](engine::Counts& counts) { counts.recordings.add(recorded_for); });
  own.previous_cut = site;
}

Allowance Session::allowance_of(const Track& track) {
  runtime::Allocator& allocator = device_->allocator();
  // Backward must find room for the gradients, which are no larger than what the step began with.
  const int64_t for_backward =
      std::min(track.held_before_reads, (allocator.limit() - track.held_before_reads) / 2);
  const int64_t room = std::max<int64_t>(allocator.room(), 0);
  return {.for_all = room - for_backward, .for_some = room / 16};
}

bool Session::run_next_graph(const CutSite& site, Track& track, const Storage* needed) {
  Recording& recording = track.recording;
  const bool decides_checks = recording.has_checks();
  bool is_part = decides_checks;
  if (decides_checks) {
    recording.flatten_checks(flattened_, allowance_of(track));
  } else {
    // What is deferred keeps a weight from being donated.
    const Deferral wanted = needed != nullptr ? Deferral::AsBefore : Deferral::Any;
    recording.flatten(flattened_,
                      engine::guards().against_lost_buffers > 0 ? Deferral::None : wanted);
    is_part = needed != nullptr && site.is_read &&
              recording.flatten_read(flattened_, *needed, allowance_of(track));
  }
  std::vector<runtime::BufferRef> outputs;
  recording.lend_inputs([&](std::span<const runtime::BufferRef> inputs) {
    outputs = engine_.run({.graph = flattened_.graph,
                           .inputs = inputs,
                           .scalars = flattened_.scalars,
                           .stream = recording.stream() < kCaptureStream ? recording.stream() : 0,
                           .origin = [&] { return origin_of(site, track); }});
  });
  if (is_part) {
    recording.commit_part(flattened_, std::move(outputs), [&](const runtime::Buffer& buffer) {
      return read_check_value(buffer, site);
    });
  } else {
    recording.commit(flattened_, std::move(outputs));
  }
  // The rest of the recording runs once its checks are decided.
  return decides_checks;
}

bool Session::drop_oversized(Recording& recording, const runtime::OutOfMemory& error) {
  const runtime::Allocator& allocator = device_->allocator();
  const std::vector<graph::NodeId> oversized =
      oversized_values(flattened_.graph, allocator.limit() - allocator.stats().allocated);
  if (oversized.empty()) {
    recording.abandon(failure_of_cut(error));
    return true;
  }
  const std::thread::id owner = recording.thread_of_flattened(oversized.front());
  const bool is_own = owner == std::this_thread::get_id();
  recording.drop_flattened(
      oversized,
      is_own ? failure_of_cut(error) : Failure::unreported(std::make_exception_ptr(error), owner));
  return is_own;
}

std::optional<int64_t> Session::read_check_value(const runtime::Buffer& buffer,
                                                 const CutSite& site) {
  // Looking for a signal would take Python's lock while this thread holds the session's.
  const Interruptible uninterrupted(nullptr);
  runtime::Stream& writer = device_->writer_of(buffer);
  if (!writer.knows_contents(buffer)) return std::nullopt;
  int64_t value = 0;
  const auto download = [&] {
    writer.download(buffer, 0, std::as_writable_bytes(std::span(&value, 1)));
  };
  writer.is_ready(buffer)
      ? download()
      : wait({.cause = "a check of computed values", .file = site.file, .line = site.line},
             download);
  return value;
}

bool Session::is_in_doubt() const {
  return std::ranges::any_of(tracks_, [](const auto& track) {
    return track && track->recording.stream() != kCaptureStream && track->recording.is_in_doubt();
  });
}

void Session::settle_doubts(const CutSite& call) {
  for (const int stream : streams()) {
    if (recording(stream).is_in_doubt()) cut(call, stream);
  }
}

void Session::make_room_for_upload(int64_t bytes) {
  // A much smaller upload is likely to be the labels of the same batch, and no new turn.
  const Recording::Uploads dead = recording().dead_uploads();
  if (dead.bytes >= kMaxDeadUploadBytes && bytes >= dead.largest / 4)
    cut({.cause = "an upload, to free earlier ones"}, recording().stream());
}

proto::Origin Session::origin_of(const CutSite& site, const Track& track) {
  proto::Origin origin;
  *origin.mutable_cut() = site.message();
  *origin.mutable_previous_cut() = track.previous_cut.message();
  for (std::string& name : track.recording.flattened_input_names())
    origin.add_input_names(std::move(name));
  if (track.lines) track.lines->add_to(origin, track.recording);
  return origin;
}

void Session::cut_for_size(Recording& recording) {
  if (!warned_of_size_) {
    warned_of_size_ = true;
    warn(
        "a recording reached {} nodes and {} bytes of dead inputs, so it was cut. Call mark_step() "
        "at the end of each step.",
        recording.tape().size(), recording.dead_input_bytes());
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
