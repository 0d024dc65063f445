// Each lowering is registered under its operators' names, since a composite kernel wins over a
// backend's fallback.

#include <map>
#include <sstream>

#include <ATen/ExpandUtils.h>
#include <ATen/SDPBackend.h>
#include <ATen/native/transformers/attention.h>
#include <torch/csrc/autograd/forward_grad.h>

#include "python/bridge/lowered_kernel.h"
#include "python/bridge/registration.h"
#include "python/bridge/shortcut.h"
#include "python/bridge/storage.h"
#include "python/bridge/unboxed.h"

namespace tarry::python {
namespace {

using Schema = c10::FunctionSchema;

class Registrar {
 public:
  explicit Registrar(torch::Library& aten) : aten_(aten) {
    for (const c10::OperatorName& name : c10::Dispatcher::singleton().getAllOpNames()) {
      if (const auto op = c10::Dispatcher::singleton().findSchema(name))
        overloads_.emplace(name.name, *op);
    }
  }

  void add(const Lowerings& table, bool with_foreach = false) {
    for (const Lowering& lowering : table) {
      std::istringstream names{std::string(lowering.operators)};
      for (std::string name; names >> name;) {
        const size_t dot = std::min(name.find('.'), name.size());
        const std::string base = name.substr(0, dot);
        const c10::OperatorHandle op = c10::Dispatcher::singleton().findSchemaOrThrow(
            ("aten::" + base).c_str(), name.substr(std::min(dot + 1, name.size())).c_str());
        // PyTorch's tag is missing from some forms of an operator, and from a few operators.
        add_forms(lowering, op, with_foreach || op.hasTag(at::Tag::pointwise));
        if (with_foreach) add_foreach(lowering, base);
      }
    }
  }

 private:
  static bool takes_same_inputs(const Schema& form, const Schema& functional) {
    const auto same_type = [](const c10::Argument& a, const c10::Argument& b) {
      return *a.type() == *b.type();
    };
    return std::ranges::equal(
        std::span(form.arguments()).first(form.arguments().size() - out_count(form)),
        functional.arguments(), same_type);
  }

  std::vector<c10::OperatorHandle> named(const std::string& name) const {
    std::vector<c10::OperatorHandle> found;
    for (const std::string& each : {name, name + "_"}) {
      for (auto [entry, end] = overloads_.equal_range(each); entry != end; ++entry)
        found.push_back(entry->second);
    }
    return found;
  }

  void add_forms(const Lowering& lowering, const c10::OperatorHandle& op, bool is_elementwise) {
    add_kernel(lowering, op, out_count(op.schema()) > 0, is_elementwise);
    if (op.schema().is_mutable() || op.schema().name().starts_with(kForeach)) return;
    for (const c10::OperatorHandle& form : named(op.schema().name())) {
      if (!takes_same_inputs(form.schema(), op.schema())) continue;
      if (is_in_place(form.schema()) || out_count(form.schema()) == op.schema().returns().size())
        add_kernel(lowering, form, false, is_elementwise);
    }
  }

  void add_foreach(const Lowering& lowering, const std::string& base) {
    for (const c10::OperatorHandle& form : named(std::string(kForeach) + base)) {
      const Schema& schema = form.schema();
      // A lowering cannot serve the form that packs its list of scalars into a tensor, nor the one
      // whose first argument is a number and not a list.
      if (out_count(schema) > 0 ||
          (schema.arguments().back().name() == "scalars" && schema.overload_name() == "Tensor") ||
          schema.overload_name() == "ScalarAndTensor")
        continue;
      add_kernel(lowering, form, false, true);
    }
  }

  /// A CompositeImplicitAutograd op gets its derivative from the ops that it is made of. A kernel
  /// for it would have none, so it is given no kernel, unless it has none to lose.
  void add_kernel(const Lowering& lowering, const c10::OperatorHandle& op, bool is_made_for_out,
                  bool is_elementwise) {
    const bool needs_its_parts =
        op.hasKernelForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd) &&
        !lowering.traits.has_no_derivative;
    if (op.hasKernelForDispatchKey(kDispatchKey) || needs_its_parts) return;
    aten_.impl(c10::toString(op.operator_name()).c_str(),
               dispatchable(LoweredKernel(lowering, op, is_made_for_out, is_elementwise)));
  }

  torch::Library& aten_;
  std::multimap<std::string, c10::OperatorHandle> overloads_;
};

/// Chooses Tarry's attention primitive for the calls that it takes. PyTorch composes the others
/// from simpler ops. Under torch.compile the sizes may be symbols.
int64_t choose_attention(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                         const std::optional<at::Tensor>& mask, double rate, bool causal,
                         std::optional<double>, bool grouped) {
  TORCH_CHECK_NOT_IMPLEMENTED(
      !query.is_nested() && !key.is_nested() && !value.is_nested(),
      "scaled_dot_product_attention: tarry has no attention on nested tensors");
  const auto suits = [&](const at::Tensor& x) {
    return x.dim() == 4 && x.sym_numel() > 0 && x.sym_size(0) == query.sym_size(0) &&
           is_computable(x) && x.is_floating_point();
  };
  // The primitive's gradient has no rule for a transform or a forward derivative.
  const bool is_wanted =
      allows_fused_attention() &&
      !c10::impl::tls_is_dispatch_key_included(c10::DispatchKey::FuncTorchDynamicLayerBackMode) &&
      !torch::autograd::ForwardADLevel::try_get_by_idx(0);
  const bool fits =
      is_wanted && suits(query) && suits(key) && suits(value) &&
      key.sym_size(3) == query.sym_size(3) &&
      key.sym_sizes().slice(0, 3) == value.sym_sizes().slice(0, 3) &&
      (grouped ? query.sym_size(1) % key.sym_size(1) == 0 : query.sym_size(1) == key.sym_size(1)) &&
      (!mask || !mask->defined() ||
       (!causal && at::is_expandable_to(mask->sym_sizes(),
                                        c10::SymIntArrayRef{query.sym_size(0), query.sym_size(1),
                                                            query.sym_size(2), key.sym_size(2)})));
  TORCH_CHECK(!fits || (rate >= 0 && rate <= 1),
              "dropout probability has to be between 0 and 1, but got ", rate);
  return static_cast<int64_t>(fits ? at::SDPBackend::overrideable : at::SDPBackend::math);
}

}  // namespace

void register_lowerings(torch::Library& aten) {
  at::native::_fused_sdp_choice_stub.set_privateuse1_dispatch_ptr(choose_attention);
  aten.impl("_fused_sdp_choice", choose_attention);
  Registrar registrar(aten);
  registrar.add(elementwise_lowerings(), /*with_foreach=*/true);
  for (const auto table :
       {activation_lowerings, ctc_lowerings, indexing_lowerings, loss_lowerings,
        normalization_lowerings, optimizer_lowerings, matmul_lowerings, recurrent_lowerings,
        reduction_lowerings, sampling_lowerings, window_lowerings})
    registrar.add(table());
}

}  // namespace tarry::python
