#include "tarry/diagnostics.h"

#include "engine/watchers.h"
#include "inspection/graph_text.h"
#include "inspection/profile_report.h"
#include "inspection/words.h"
#include "lazy/recording/sessions.h"
#include "lazy/recording/tensor_impl.h"

namespace tarry {
namespace {

const StepLog& finished_steps() {
  lazy::for_each_session([](lazy::Session& session) { session.synchronize(); });
  return *engine::step_log();
}

void reconsider_lines() {
  lazy::for_each_session([](lazy::Session& session) { session.lock()->want_lines_for(0); });
}

}  // namespace

std::string pending_graph(const Tensor& tensor) {
  const lazy::TensorImpl& self = lazy::impl(tensor, "pending_graph");
  const lazy::Storage& storage = *self.storage;
  const lazy::Session::Locked session = self.session().lock();
  storage.check_value();
  if (!storage.is_pending()) return "Nothing is pending.\n";

  lazy::Recording& recording = session->recording(storage.stream);
  std::string text =
      inspection::graph_text(recording.tape(), {&storage.node, 1}, [&](graph::NodeId node) {
        const std::string name = inspection::printable(recording.name_of(node));
        return name.empty() ? "input" : "input (" + name + ")";
      });
  if (self.layout.is_contiguous() && recording.tape().has_sizes(storage.node, self.layout.sizes))
    return text;
  return text + fmt::format("The tensor is {}, a view of %{} with strides [{}] at {}.\n",
                            inspection::type_text(self.type()), storage.node,
                            fmt::join(self.layout.strides, ","), self.layout.offset);
}

NoCompileGuard::NoCompileGuard(const NoCompileOptions& options) : options_(options) {
  ++engine::guards().against_compiling;
  if (!options_.allow_disk) ++engine::guards().against_loading;
}

NoCompileGuard::~NoCompileGuard() {
  --engine::guards().against_compiling;
  if (!options_.allow_disk) --engine::guards().against_loading;
}

DonationGuard::DonationGuard() { ++engine::guards().against_lost_buffers; }
DonationGuard::~DonationGuard() { --engine::guards().against_lost_buffers; }

Profile::Profile() {
  engine::start_step_log();
  reconsider_lines();
}

Profile::~Profile() {
  engine::stop_step_log();
  reconsider_lines();
}

std::string Profile::table(Format format) const {
  return inspection::profile_table(finished_steps(), format);
}
std::string Profile::chrome_trace() const { return inspection::chrome_trace(finished_steps()); }

}  // namespace tarry
