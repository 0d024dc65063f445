#include "lazy/distributed/membership.h"

#include <future>
#include <utility>
#include <vector>

#include "lazy/recording/primitives.h"
#include "lazy/recording/sessions.h"
#include "runtime/collectives/group.h"
#include "support/process.h"
#include "support/warning.h"
#include "tarry/stream.h"

namespace tarry::lazy {
namespace {

/// The calling thread's own objects may be gone by then, so another thread does it.
void at_the_end(const std::function<void()>& action) {
  if (is_forked()) return;
  try {
    std::async(std::launch::async, action).get();
  } catch (const std::exception& error) {
    warn("{}", error.what());
  }
}

/// exit() destroys no local group, and a static one too late to compile. A thread's own objects go
/// ahead of every static one.
struct FinishAtExit {
  std::vector<std::weak_ptr<Membership>> joined;

  ~FinishAtExit() {
    for (const auto& each : joined) {
      if (const auto alive = each.lock()) at_the_end([&] { alive->finish({.cause = "the exit"}); });
    }
  }
};

}  // namespace

distributed::ProcessGroup Membership::join(std::unique_ptr<runtime::Transport> transport) {
  thread_local FinishAtExit finisher;
  auto membership = std::make_shared<Membership>(std::move(transport));
  std::erase_if(finisher.joined, [](const auto& each) { return each.expired(); });
  finisher.joined.push_back(membership);
  return distributed::ProcessGroup(std::move(membership));
}

Membership::Membership(std::unique_ptr<runtime::Transport> transport)
    : rank(transport ? transport->rank : 0),
      size(transport ? transport->size : 1),
      session_(session_of(current_device())) {
  if (size > 1) group_ = &runtime::Group::add(session_.device().make_group(std::move(transport)));
}

Membership::~Membership() {
  if (group_ != nullptr && !closed_)
    at_the_end([this] { close({.cause = "the end of a process group"}); });
}

void Membership::check_open(std::string_view caller) const {
  refuse_after_fork();
  if (closed_) fail("{}: the process group is closed", caller);
}

void Membership::check(std::string_view caller, const Tensor& x) const {
  check_open(caller);
  if (const Device place = impl(x, caller).session().place(); place != device())
    fail("{}: the tensor is on {}, and the process group on {}", caller, place.str(),
         device().str());
}

void Membership::check_target(std::string_view caller, const Tensor& x) const {
  check(caller, x);
  if (!impl(x).layout.is_injective()) fail("{}: the tensor is expanded; clone() it first", caller);
}

void Membership::check_rank(std::string_view caller, int other) const {
  if (other < 0 || other >= size) fail("{}: there is no rank {} among {}", caller, other, size);
}

Tensor Membership::record(graph::Collective form, const Tensor& operand, const Dims& sizes,
                          runtime::Splits splits) {
  const std::string_view name = graph::info(form.op).name;
  // One stream gives the collectives one order.
  const StreamGuard in_order(default_stream(device()));
  DefaultRecording::of_thread() = {.is_fixed = true};
  if (group_ == nullptr) return record::copy(name, operand, impl(operand).type()).view(sizes);
  form.ranks = size;
  // A dry device starts no collective, and so would never take its splits back.
  if (device().is_dry()) splits = {};
  return record::collective(form, operand, sizes, [&] {
    check_open(name);
    return form.is_between_two() ? group_->bare_tag() : group_->next_tag(std::move(splits));
  });
}

void Membership::finish(const CutSite& call) {
  if (group_ == nullptr || closed_) return;
  session_.lock()->cut(call, 0);
  session_.wait(call, [&] { session_.device().stream().synchronize(); });
}

void Membership::barrier(const CutSite& call) {
  check_open("barrier");
  finish(call);
  if (group_ != nullptr) session_.wait(call, [&] { group_->meet(group_->next_tag()); });
}

void Membership::close(const CutSite& call) {
  // If this throws, queued work may still have the group's tags, so it stays open.
  finish(call);
  if (!closed_.exchange(true) && group_ != nullptr) runtime::Group::remove(*group_);
}

}  // namespace tarry::lazy
