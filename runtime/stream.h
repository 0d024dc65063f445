#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "executable/step_log.h"
#include "runtime/allocator.h"
#include "runtime/buffer.h"
#include "runtime/executable.h"
#include "runtime/frame.h"
#include "support/clock.h"

namespace tarry::runtime {

class Device;

/// Of one device. The first is its default.
inline constexpr int kMaxStreams = 32;
/// One more stream, on which nothing is recorded. A GPU copies every stream's uploads on it.
inline constexpr int kUploadStream = kMaxStreams;

/// An ordered queue of work on one device. Calls return once their work is queued; a caller that
/// runs too far ahead of the device is held back.
///
/// Work that reads a buffer waits for its writer, and work that overwrites one for all its users,
/// on whichever of the device's streams they are. One thread at a time queues work on a device.
class Stream {
 public:
  Stream(Device& device, int number) : device_(device), number_(number) {}
  virtual ~Stream() = default;

  /// Queues one run and returns its outputs, each in its donor's buffer or in a new one. If this
  /// throws, nothing was queued and no input has changed.
  std::vector<BufferRef> run(std::shared_ptr<const Executable> executable,
                             std::span<const BufferRef> inputs,
                             std::span<const graph::Word> scalars, Profiling profiling = {});

  /// `data` is not empty, and may be reused as soon as this returns.
  virtual BufferRef upload(std::span<const std::byte> data) = 0;

  /// Host memory that upload_pinned() can read in place. It is page-locked where the device gains
  /// by that. Any thread may call this, and the result may outlive the device.
  virtual std::shared_ptr<std::byte> allocate_pinned(int64_t bytes);

  /// Like upload(), for `data` within a `block` from allocate_pinned(). The caller may let go of
  /// the block at once, but must not change `data` before its next download() or synchronize().
  virtual BufferRef upload_pinned(std::span<const std::byte> data,
                                  const std::shared_ptr<const std::byte>& block);

  /// Copies memory of the device that belongs to another library, and is done with it on return.
  virtual BufferRef import(const std::byte* address, int64_t bytes) = 0;

  /// For a buffer that this stream wrote, as Device::writer_of finds it.
  /// Waits for the buffer's contents and copies some of them out. It first throws, once, any fault
  /// of the work that it waited for, and it always throws if the buffer is poisoned.
  virtual void download(const Buffer& buffer, int64_t offset, std::span<std::byte> to) = 0;

  /// Whether download() can tell the buffer's contents at all. A dry device seldom can.
  virtual bool knows_contents(const Buffer&) const { return true; }
  /// Whether download() would not have to wait.
  virtual bool is_ready(const Buffer& buffer) = 0;

  /// Waits for all queued work and throws, once, the first fault among it.
  virtual void synchronize() = 0;

  /// The device's time in the runs that are known to have ended.
  Timed run_times() const;
  void clear_run_times();

 protected:
  struct Run {
    std::shared_ptr<const Executable> executable;
    Frame frame;
    /// The writers of what it reads. If one of them failed, so does this.
    std::vector<std::shared_ptr<const Completion>> needs;
    Profiling profiling;
  };

  virtual std::shared_ptr<const Completion> enqueue(Run run) = 0;

  /// Makes this stream's later work start after that piece of another's.
  virtual void wait_for(Stream& other, uint64_t ticket) = 0;

  Device& device() const { return device_; }
  int number() const { return number_; }
  /// This stream's next work may write to it.
  BufferRef new_buffer(int64_t bytes, const BlockFilter& accepts = {});
  /// Any thread may call it.
  void add_run_time(double seconds);

 private:
  void follow(Mark work);

  Device& device_;
  int number_;
  /// The last ticket of each other stream that this one has waited for.
  std::array<uint64_t, kUploadStream + 1> followed_{};
  mutable std::mutex times_mutex_;
  Timed run_times_;
};

}  // namespace tarry::runtime
