#include "tarry/control.h"

#include "graph/fail.h"
#include "lazy/recording/sessions.h"
#include "support/despite_errors.h"

namespace tarry {
namespace {

using lazy::CutSite;
using lazy::Session;

runtime::Allocator& allocator_of(Device device) {
  return lazy::session_of(device).device().allocator();
}

}  // namespace

void mark_step(std::source_location where) {
  ++lazy::mark_steps();
  lazy::for_each_session([&](Session& session) {
    session.lock()->cut(CutSite::by("mark_step()", where),
                        lazy::recording_number(lazy::stream_number(session.place())));
  });
}

void synchronize(std::source_location where) {
  const CutSite call = CutSite::by("synchronize()", where);
  lazy::for_each_session([&](Session& session) {
    const Session::Locked locked = session.lock();
    for_each_despite_errors(locked->streams(), [&](int stream) { locked->cut(call, stream); });
  });
  lazy::for_each_session(
      [&](Session& session) { session.wait(call, [&] { session.synchronize(); }); });
  lazy::Failure::report_own();
}

int64_t memory_allocated(Device device) { return allocator_of(device).stats().allocated; }
int64_t max_memory_allocated(Device device) { return allocator_of(device).stats().peak; }
void reset_peak_memory_stats(Device device) { allocator_of(device).reset_peak(); }

void set_memory_limit(std::optional<int64_t> bytes, Device device) {
  if (bytes && *bytes < 0) fail("set_memory_limit: expected a number of bytes, got {}", *bytes);
  lazy::session_of(device).lock()->set_memory_limit(bytes ? bytes : lazy::settings().memory_limit);
}

}  // namespace tarry
