#include "python/bridge/op_lines.h"

#include <ATen/SequenceNumber.h>
#include <c10/core/GradMode.h>
#include <torch/csrc/autograd/function.h>

#include "lazy/recording/cut_site.h"
#include "lazy/recording/sessions.h"

namespace tarry::python {

bool is_dry() {
  static const bool answer = lazy::settings().device && lazy::settings().device->is_dry();
  return answer;
}

lazy::OpLine line_of_op() {
  thread_local lazy::ForwardLines forward;
  // With gradients on, a backward pass is running a checkpoint's forward pass again.
  if (const auto node = torch::autograd::get_current_node(); node && !c10::GradMode::is_enabled()) {
    if (const auto line = forward.backward_from(node->sequence_nr())) return *line;
  }
  lazy::CutSite site;
  lazy::CutSite::locate_op(site);
  const lazy::OpLine line{.file = site.file, .line = site.line};
  // Autograd numbers an op's node just before the op runs.
  if (const uint64_t next = at::sequence_number::peek(); next > 0) forward.add(next - 1, line);
  return line;
}

}  // namespace tarry::python
