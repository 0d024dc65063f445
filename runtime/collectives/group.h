#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>

#include "runtime/collectives/agreement.h"
#include "runtime/collectives/transport.h"
#include "runtime/executor.h"

namespace tarry::runtime {

/// This process as one of several ranks. As it is, it serves the CPU, and a GPU derives its own.
///
/// After any failure the ranks are out of step for good, and all that follows fails too.
class Group {
 public:
  /// A collective, or some sends and receives that start together.
  class Transfer {
   public:
    explicit Transfer(Group& group) : group_(group) {}

    /// Null if it ended well.
    std::exception_ptr wait();
    /// What a GPU's stream waits for.
    void* event();

   private:
    friend Group;

    Group& group_;
    std::vector<Call> calls_;
    void* stream_ = nullptr;
    std::shared_ptr<const Completion> completion_;
    std::shared_ptr<void> event_;
  };
  using Pending = std::shared_ptr<Transfer>;

  explicit Group(std::unique_ptr<Transport> transport);
  virtual ~Group() = default;

  /// From now on its tags lead to it.
  static Group& add(std::unique_ptr<Group> group);
  static Group& of(graph::Word tag);
  /// Destroys it. No work that is queued anywhere may have one of its tags.
  static void remove(Group& group);

  /// For the next collective to be recorded. It throws if the group has failed.
  graph::Word next_tag(Splits splits = {});
  /// For a send or a receive, which has no place in the order.
  graph::Word bare_tag();

  /// `stream` is the device's own handle of the work that the collective must follow. A send or a
  /// receive is held back until one is awaited, or a collective starts, so that two ranks which
  /// both send first do not wait for each other.
  Pending start(Call call, graph::Word tag, void* stream);
  /// Returns once every rank has come with that tag.
  void meet(graph::Word tag);

 protected:
  /// What is left to do on the group's thread, and the event that a GPU's stream waits for.
  struct Launched {
    std::function<void()> finish;
    std::shared_ptr<void> event;
  };

  /// `agree` must be called before any data moves.
  virtual Launched launch(const std::vector<Call>& calls, void* stream,
                          const std::function<void()>& agree);

  Transport& transport() { return *transport_; }
  bool has_failed();
  /// If `action` throws, the group fails with an error that names `what`.
  void guarded(const std::string& what, const std::function<void()>& action);
  /// Throws unless every rank has come for the same.
  void meet_here(const std::string& what, graph::Word tag);

 private:
  void launch(Transfer& transfer, std::optional<graph::Word> tag);
  void launch_held();
  void listen(const std::stop_token& stop);

  std::unique_ptr<Transport> transport_;
  Agreement agreement_{*transport_};
  graph::Word number_ = 0;
  Pending held_;

  std::mutex mutex_;
  graph::Word issued_ = 0;
  /// Of those that have been recorded and have not started, by their places.
  std::map<graph::Word, Splits> splits_;
  std::exception_ptr failure_;

  Executor thread_;
  std::jthread listener_;
};

}  // namespace tarry::runtime
