#pragma once

#include <memory>
#include <mutex>
#include <optional>

#include "engine/engine.h"
#include "lazy/recording/cut_site.h"
#include "lazy/recording/growth_limit.h"
#include "lazy/recording/quiet_lock.h"
#include "lazy/recording/recording.h"
#include "lazy/recording/thread_modes.h"
#include "runtime/device_error.h"
#include "tarry/device.h"

namespace tarry::lazy {

class OpLines;

/// One device's recordings, one for each stream, and the engine that their cuts are handed to.
class Session {
 public:
  /// The session, for as long as this lives. Any thread may record, one op at a time.
  class Locked {
   public:
    explicit Locked(Session& session) : session_(session), lock_(session.mutex_) {}
    Session* operator->() const { return &session_; }

   private:
    Session& session_;
    std::scoped_lock<QuietLock> lock_;
  };

  Session(Device place, std::unique_ptr<runtime::Device> device, engine::Setup setup);

  Device place() const { return place_; }
  /// Waiting on it needs no lock, so others may record while a thread waits.
  runtime::Device& device() { return *device_; }
  /// It has a lock of its own.
  engine::Engine& engine() { return engine_; }

  /// Counts what `action` takes as the host's wait at that call.
  void wait(const CutSite& call, const std::function<void()>& action);
  /// Waits for every stream. If some have faults, the first follows the last wait.
  void synchronize();

  /// All that follows needs the lock.
  Locked lock() { return Locked(*this); }

  /// By default, that of this thread's current stream.
  Recording& recording() { return recording(own_stream()); }
  Recording& recording(int stream) { return track(stream).recording; }
  int next_side_stream() { return side_stream_ = side_stream_ % (runtime::kMaxStreams - 1) + 1; }

  /// The recording for an op, which is first cut if it has grown too large.
  Recording& make_room(graph::Op op, int64_t numel) {
    Track& current = track(own_stream());
    Recording& recording = current.recording;
    const uint64_t signature = static_cast<uint64_t>(numel) << 8 | static_cast<uint8_t>(op);
    if (current.limit.cut_before(signature, recording.tape().size(), recording.dead_input_bytes()))
      cut_for_size(recording);
    if (!recording.has_pending()) current.started = now();
    recording.enter();
    if (current.lines) [[unlikely]]
      note_line(current);
    return recording;
  }

  /// Cuts the current stream if nothing but its recording keeps earlier uploads alive.
  void make_room_for_upload(int64_t bytes);

  /// Lets a recording use a storage. If that is pending on another stream, that stream is cut.
  void hand_over(Storage& storage, Recording& to) {
    if (storage.stream != to.stream()) move_storage(storage, to.stream());
  }

  /// Queues all that is pending on a stream, but for what depends on a check that fails. It throws
  /// if it dropped anything for another reason, or if a guard forbids a graph, which drops nothing.
  /// Collectives are on the default stream, and any stream's cut queues them. A cut that is made to
  /// read a storage may leave others pending, if memory is short.
  void cut(const CutSite& site, int stream, const Storage* to_read = nullptr);

  /// Keeps track of the user's lines for at least so many cuts, and while there is a profile.
  void want_lines_for(int cuts);

  /// Null for none.
  void set_memory_limit(std::optional<int64_t> bytes);

  /// Whether a recording has a check to decide, or depends on a failure.
  bool is_in_doubt() const;
  /// Cuts those that do. That comes before a failure is reported, so that no later cut drops work
  /// for a reason that the user will not hear again.
  void settle_doubts(const CutSite& site);
  std::vector<int> streams() const;

 private:
  /// What belongs to one stream.
  struct Track {
    Recording recording;
    GrowthLimit limit;
    double started = 0;
    CutSite previous_cut;
    /// What tensors held before the first of the reads that have cut this step.
    int64_t held_before_reads = 0;
    /// Null unless they are wanted.
    std::shared_ptr<OpLines> lines;
  };

  int own_stream() const {
    return is_capturing() ? kCaptureStream : recording_number(stream_number(place_));
  }
  Track& track(int stream) { return tracks_[stream] ? *tracks_[stream] : add_track(stream); }
  Track& add_track(int stream);
  static void note_line(Track& track);
  void move_storage(Storage& storage, int stream);
  /// For the next cuts, whose errors and explanations can then name the user's lines.
  void want_lines(int cuts);
  /// Once two threads take turns to cut the shared recording, the one that finds the other's work
  /// in it gets a recording of its own. Their graphs would otherwise depend on their timing.
  void note_shared_cut();
  void cut_one_stream(const CutSite& site, int stream, const Storage* needed = nullptr);
  Allowance allowance_of(const Track& track);
  /// Queues the rest of a recording, or the part that decides its first checks, or the part that a
  /// read needs. Returns whether the cut is to go on with what is left.
  bool run_next_graph(const CutSite& site, Track& track, const Storage* needed);
  /// Returns whether what was dropped is this thread's, so that the cut must throw.
  bool drop_oversized(Recording& recording, const runtime::OutOfMemory& error);
  /// The least or the greatest value that a check has found. None on a device that cannot tell.
  std::optional<int64_t> read_check_value(const runtime::Buffer& buffer, const CutSite& site);
  void cut_for_size(Recording& recording);
  static proto::Origin origin_of(const CutSite& site, const Track& track);

  Device place_;
  QuietLock mutex_;
  std::unique_ptr<runtime::Device> device_;
  engine::Engine engine_;
  std::array<std::unique_ptr<Track>, kRecordings> tracks_;
  Flattened flattened_;
  int side_stream_ = 0;
  std::thread::id last_to_cut_;
  int cuts_with_lines_ = 0;
  bool warned_of_size_ = false;
};

}  // namespace tarry::lazy
