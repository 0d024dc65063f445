#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <span>
#include <vector>

#include "graph/collective.h"

namespace tarry::runtime {

/// Bytes that go to a rank, or come from it. Between two ranks they arrive in order.
struct Message {
  int peer = 0;
  std::span<std::byte> bytes;
};

/// Messages that are all under way at once, so that none waits for another.
struct Messages {
  std::vector<Message> sent;
  std::vector<Message> received;
};

/// For an all-to-all whose pieces differ: the elements that go to each rank, and that come from it.
struct Splits {
  std::vector<int64_t> sent;
  std::vector<int64_t> received;
};

/// A collective on some memory.
struct Call {
  graph::Collective form;
  Dtype dtype = kUInt8;
  int64_t count = 0;
  std::byte* data = nullptr;
  /// The result, unless it works in place.
  int64_t received_count = 0;
  std::byte* received = nullptr;
  Splits splits;

  int64_t bytes() const { return count * graph::info(dtype).bytes; }
  int64_t received_bytes() const { return received_count * graph::info(dtype).bytes; }
  /// For one that only moves pieces, and is no broadcast. It includes a rank's piece for itself.
  void add_messages(Messages& messages, int ranks) const;
};

/// An engine that carries the host's memory between ranks. Its calls return once they are done.
/// They throw if that takes longer than the time-out.
class Transport {
 public:
  /// Messages on one never meet those on another, nor a collective. Each has one thread at a time.
  enum Channel : uint8_t { kPieces, kBetweenTwo, kDescriptions, kChannels };

  Transport(int rank, int size, std::chrono::milliseconds timeout)
      : rank(rank), size(size), timeout(timeout) {}
  virtual ~Transport() = default;

  /// An all-reduce, a broadcast, an all-gather or a reduce-scatter. None reduces 16-bit numbers.
  virtual void run(const Call& call) = 0;
  /// No message is empty, or for this rank.
  virtual void pass(const Messages& messages, Channel channel) = 0;
  /// The same for any messages.
  void deliver(Messages messages, Channel channel);

  /// Leaves a number for the other ranks, which grows from one alarm to the next.
  virtual void raise_alarm(int64_t number) = 0;
  /// The latest, or -1. It waits for no rank.
  virtual int64_t last_alarm() = 0;

  const int rank;
  const int size;
  const std::chrono::milliseconds timeout;
  /// Set once its group has failed, so that a call may give up early.
  std::atomic<bool> is_abandoned = false;
};

}  // namespace tarry::runtime
