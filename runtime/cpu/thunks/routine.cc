// FFTs and factorisations, by the front end's library.

#include "graph/routine.h"

#include "runtime/cpu/routines.h"
#include "runtime/cpu/thunk.h"

namespace tarry::runtime::cpu {
namespace {

class Routine final : public Thunk {
 public:
  explicit Routine(graph::Call call) : call_(std::move(call)) {}

  int64_t workspace_bytes() const override { return 0; }
  /// No step with one is brief, so it never runs on the recording thread, under that one's modes.
  int64_t cost() const override { return int64_t{1} << 32; }
  void run(Addresses tensors, std::byte*, ThreadPool&) const override {
    run_routine(call_, tensors);
  }

 private:
  graph::Call call_;
};

bool accepts(const Target&, const graph::Call& call) {
  return graph::routine_named(call.name) && call.is_dense();
}

std::unique_ptr<Thunk> prepare(const graph::Call& call, ThunkContext&) {
  if (run_routine == nullptr)
    fail("{}: on a CPU, only the PyTorch device has a library for it", call.name);
  return std::make_unique<Routine>(call);
}

}  // namespace

extern const ThunkKind kRoutine = {"", accepts, prepare};

}  // namespace tarry::runtime::cpu
