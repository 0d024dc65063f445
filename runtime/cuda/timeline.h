#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <exception>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "runtime/collectives/steps.h"
#include "runtime/completion.h"
#include "runtime/cuda/staging_ring.h"
#include "runtime/executable.h"
#include "runtime/fault_log.h"

namespace tarry::runtime::cuda {

/// The work that is on a stream and not known to be done. An event follows each piece, and until it
/// has passed, the piece keeps its code loaded and its pinned memory to itself.
///
/// The context must be current for every call.
class Timeline {
 public:
  struct Work {
    /// Null for an upload.
    std::shared_ptr<const Executable> executable;
    /// The pinned block that an upload reads in place.
    std::shared_ptr<const std::byte> source;
    /// If one of these failed, so does this.
    std::vector<std::shared_ptr<const Completion>> needs;
    /// So it does if one of these does.
    Started collectives;
    /// Set if only a part of it could be queued.
    std::exception_ptr failure;
    /// One where each timed part of it starts. The last part ends with the work.
    std::vector<Owned<CUevent>> marks;
    /// Is told, once the work has ended well, how many seconds each part took.
    std::function<void(std::span<const double>)> on_timed;
  };

  Timeline(const Context& context, CUstream stream, int number);

  /// Starts a piece of work, and gives it pinned memory. It waits only if the host is far ahead.
  Staged begin(size_t bytes);
  /// Starts a timed part of the piece.
  void mark(Work& work);
  /// Ends the piece, once it is on the stream. A failure here poisons it, and is not thrown.
  std::shared_ptr<const Completion> end(Work work);

  uint64_t last_ticket() const { return tickets_; }
  /// The last piece that is known to be done. Any thread may ask at any time.
  uint64_t last_retired() const { return retired_; }
  /// Null if the work is known to be done.
  CUevent event_after(uint64_t ticket) const;
  bool has_finished(uint64_t ticket);
  void wait(uint64_t ticket);
  /// Throws the first failure up to `ticket`, and forgets the others up to there.
  void report(uint64_t ticket) { faults_.report(ticket); }

 private:
  struct Queued {
    Work work;
    std::shared_ptr<Completion> completion;
    Owned<CUevent> event;
    uint64_t ring_head;
  };

  /// False if it is still running and `wait` is false.
  bool retire_oldest(bool wait);
  /// For the `catch` of an event that failed, and so says nothing about the work before it.
  void give_up_on(Work& work);
  void drain();
  void keep_spare_events(size_t count);
  static void report_times(const Work& work, CUevent end);

  const Context& context_;
  CUstream stream_;
  int number_;
  StagingRing ring_;
  std::deque<Queued> queue_;
  std::vector<Owned<CUevent>> spare_events_;
  FaultLog faults_;
  uint64_t tickets_ = 0;
  std::atomic<uint64_t> retired_ = 0;
};

}  // namespace tarry::runtime::cuda
