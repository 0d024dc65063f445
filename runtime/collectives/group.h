#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <string>

#include "runtime/collectives/transport.h"
#include "runtime/executor.h"

namespace tarry::runtime {

/// This process as one of several ranks. As it is, it serves the CPU, and a GPU derives its own.
///
/// No transport notices when ranks issue different collectives: they hang, or mix up their buffers.
/// So before each one the ranks swap its description. After any failure they are out of step for
/// good, and all that follows fails too.
class Group {
 public:
  /// Work on the group's thread.
  struct Pending {
    Executor* thread = nullptr;
    std::shared_ptr<const Completion> completion;
    /// What a GPU's stream waits for.
    std::shared_ptr<void> event;

    /// Null if it ended well.
    std::exception_ptr wait() const;
  };

  explicit Group(std::unique_ptr<Transport> transport) : transport_(std::move(transport)) {}
  virtual ~Group() = default;

  /// From now on its tags lead to it.
  static Group& add(std::unique_ptr<Group> group);
  static Group& of(graph::Word tag);
  /// Destroys it. No work that is queued anywhere may have one of its tags.
  static void remove(Group& group);

  /// For the next collective to be recorded. It throws if the group has failed.
  graph::Word next_tag();

  /// `stream` is the device's own handle of the work that the collective must follow.
  virtual Pending start(const Call& call, graph::Word tag, void* stream);
  /// Returns once every rank has come with that tag.
  void meet(graph::Word tag);

 protected:
  Transport& transport() { return *transport_; }
  bool has_failed();
  /// Throws unless every rank is at the same collective.
  void agree(const std::string& what, graph::Word tag);
  /// If `action` throws, the group fails with an error that names `what`.
  void guarded(const std::string& what, const std::function<void()>& action);
  Pending post(std::string what, std::function<void()> action);

 private:
  std::unique_ptr<Transport> transport_;
  graph::Word number_ = 0;
  std::mutex mutex_;
  graph::Word issued_ = 0;
  std::exception_ptr failure_;
  /// Held while the ranks agree.
  std::mutex turn_;
  Executor thread_;
};

}  // namespace tarry::runtime
