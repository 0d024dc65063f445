#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "executable/target.h"
#include "runtime/allocator.h"
#include "runtime/executable.h"
#include "runtime/stream.h"

namespace tarry {
struct Card;
class KernelStore;
}  // namespace tarry

namespace tarry::runtime {

class DeclinedCalls;
class Group;
class Transport;

/// What the recording must know of a kind of device.
struct Capabilities {
  /// Its matmuls can round float32 operands to TensorFloat-32.
  bool tf32 = false;
  /// Its collectives can reduce 16-bit floats.
  bool reduces_halves = false;
  /// DLPack's DLDeviceType for its memory.
  int32_t dlpack_type = 0;
  /// It allocates and runs nothing.
  bool is_dry = false;
  /// A library runs its 16-bit attention, and has the scale and dropout's rate in its plans.
  bool plans_attention = false;
  /// It has a thunk for `grouped_matmul`.
  bool multiplies_groups = false;
};

class Device {
 public:
  virtual ~Device() = default;

  virtual const Target& target() const = 0;
  virtual Capabilities capabilities() const = 0;
  virtual Allocator& allocator() = 0;
  /// What its time is modelled from. Null for the CPU.
  virtual const Card* card() const { return nullptr; }

  /// The calls that its libraries have turned down so far. Null if they take all that its thunks
  /// do.
  virtual std::shared_ptr<const DeclinedCalls> declined_calls() const { return nullptr; }
  /// From now on, its libraries' plans are looked for and kept there.
  virtual void keep_plans_in(const std::shared_ptr<KernelStore>&) {}

  /// It is made on first use.
  Stream& stream(int number = 0);
  /// Those that have been made.
  std::vector<Stream*> streams() const;
  Stream& writer_of(const Buffer& buffer) {
    return stream(buffer.writer ? buffer.writer->stream : 0);
  }

  /// Throws OutOfMemory if not even an empty device could run it.
  void check_could_fit(const proto::Executable& message);
  /// Links the kernels and prepares the thunks: all that can fail before a first launch.
  /// The result must not outlive the device.
  std::shared_ptr<const Executable> load(proto::Executable message);

  /// Every rank of the transport must call it. The result must not outlive the device.
  virtual std::unique_ptr<Group> make_group(std::unique_ptr<Transport> transport) = 0;

 protected:
  /// Finishes what is queued. A device does that before it takes apart what its streams use.
  void close_streams();

 private:
  virtual std::unique_ptr<Stream> make_stream(int number) = 0;
  virtual std::shared_ptr<const Executable> link(proto::Executable message) = 0;

  mutable std::mutex streams_mutex_;
  std::map<int, std::unique_ptr<Stream>> streams_;
};

}  // namespace tarry::runtime
