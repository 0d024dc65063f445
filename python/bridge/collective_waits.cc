#include "python/bridge/collective_waits.h"

#include <torch/csrc/autograd/graph_task.h>

#include "lazy/recording/sessions.h"
#include "python/bridge/interpreter.h"
#include "support/stoppable_sleep.h"
#include "support/warning.h"
#include "tarry/devices.h"

namespace tarry::python {
namespace {

constinit thread_local int steps_entered = 0;

class RecordedWork final : public c10d::Work {
 public:
  RecordedWork(std::vector<at::Tensor> results, std::function<void()> arrive)
      : results_(std::move(results)), arrive_(std::move(arrive)) {
    finish();
  }

  bool wait(std::chrono::milliseconds) override { return settle("Work.wait()"); }
  bool isCompleted() override { return settle("Work.is_completed()"); }
  std::vector<at::Tensor> result() override { return results_; }

  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override {
    settle("Work.get_future()");
    auto future = c10::make_intrusive<c10::ivalue::Future>(c10::ListType::ofTensors());
    future->markCompleted(results_);
    return future;
  }

 private:
  bool settle(const char* call) {
    if (steps_entered == 0 && torch::autograd::get_current_graph_task_id() == -1)
      queue_collectives(call);
    if (const auto arrive = std::exchange(arrive_, nullptr)) arrive();
    return true;
  }

  std::vector<at::Tensor> results_;
  std::function<void()> arrive_;
};

}  // namespace

void queue_collectives(const char* call) {
  waiting(
      call,
      [] {
        const lazy::Session::Locked session = lazy::session_of(current_device()).lock();
        if (session->recording(0).has_collectives())
          session->cut(*lazy::CutSite::foreign_call(), 0);
      },
      /*is_read=*/false);
}

WithinStep::WithinStep() { ++steps_entered; }
WithinStep::~WithinStep() { --steps_entered; }

std::jthread watch_for_idle_collectives() {
  return std::jthread([&watched = lazy::session_of(current_device())](const std::stop_token& stop) {
    constexpr std::chrono::seconds kPatience(1);

    std::pair<uint64_t, graph::NodeId> seen;
    while (sleep_unless_stopped(kPatience, stop)) {
      try {
        const lazy::Session::Locked session = watched.lock();
        lazy::Recording& recording = session->recording(0);
        const std::pair now(recording.epoch(), recording.tape().size());
        if (std::exchange(seen, now) == now && recording.has_collectives())
          session->cut({.cause = "a pause after a collective"}, 0);
      } catch (const Error& error) {
        warn("{}", error.what());
      }
    }
  });
}

c10::intrusive_ptr<c10d::Work> recorded_work(std::vector<at::Tensor> results,
                                             std::function<void()> arrive) {
  return c10::make_intrusive<RecordedWork>(std::move(results), std::move(arrive));
}

}  // namespace tarry::python
