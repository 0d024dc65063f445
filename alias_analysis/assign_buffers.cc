// Outputs choose first, temporaries take what is left:
//
//   1. its own storage's buffer      w' = w - lr * g   stays in w
//   2. a donor by data flow          x -> t -> y       each step in place, all in x
//   3. a dead donor of its size
//   4. a new buffer, which the temporaries that lead up to it share
//   5. temporaries: in place, else in a donor that is left, else in the arena
//   6. the arena's peak: in new buffers, before their outputs are written
//
// Nothing here adds a copy: a pair that would need one is simply not made.

#include <map>
#include <vector>

#include <llvm/ADT/DenseSet.h>

#include "alias_analysis/arena.h"
#include "alias_analysis/idle_outputs.h"
#include "alias_analysis/passes.h"
#include "alias_analysis/placement.h"
#include "mlir_dialect/annotations.h"

namespace tarry::alias {
namespace {

/// How many leftover donors a temporary tries, which keeps the search linear.
constexpr int kMaxDonorsTried = 8;

class Assignment {
 public:
  explicit Assignment(mlir::func::FuncOp function)
      : function_(function), liveness_(function), placement_(liveness_) {}

  mlir::LogicalResult run(Packing packing) {
    for (const mlir::BlockArgument input : ir::inputs_of(function_)) {
      placement_.allocate(ir::Pool::Input, input.getArgNumber(), Chain::through(input));
    }
    if (mlir::failed(pair_with_own_storage())) return mlir::failure();
    find_in_place_paths();
    pair_by_data_flow();
    pair_by_size();
    for (const mlir::OpOperand& output : ir::outputs_of(function_)) extend_backward(output.get());
    place_temporaries();
    overlay_temporaries(packing);
    annotate(pack(packing));
    return mlir::success();
  }

 private:
  bool is_free_donor(mlir::Value value) const {
    return ir::is_donor(value) && !placement_.holds_output(*placement_.allocation_of(value));
  }

  mlir::LogicalResult pair_with_own_storage() {
    for (mlir::OpOperand& output : ir::outputs_of(function_)) {
      const mlir::Value previous = ir::previous_of(output);
      if (!ir::is_donor(previous)) continue;
      Allocation& allocation = *placement_.allocation_of(previous);
      const Allocation* taken = placement_.allocation_of(output.get());
      if (taken != nullptr ? taken != &allocation
                           : !placement_.try_assign(Chain::through(output.get()), allocation)) {
        return function_.emitError("output ")
               << output.getOperandNumber() << " needs a copy to reach its own storage's buffer";
      }
      verdicts_[&allocation] = ir::Verdict::DonatedToItself;
    }
    return mlir::success();
  }

  /// Chooses, for each chain, at most one chain that it could overwrite as it is born.
  void find_in_place_paths() {
    // The values whose path starts at a donor that has no output yet.
    llvm::DenseSet<mlir::Value> from_donor;
    for (const mlir::Value input : ir::inputs_of(function_)) {
      if (is_free_donor(input)) from_donor.insert(input);
    }
    for (auto step : function_.getOps<ir::StepOpInterface>()) {
      auto results = llvm::to_vector(step->getResults());
      std::ranges::sort(results, {}, [&](mlir::OpResult result) {
        return std::pair(liveness_.death(result) != Liveness::kForever, result.getResultNumber());
      });
      llvm::SmallPtrSet<mlir::Value, 8> taken;
      for (const mlir::OpResult result : results) {
        const mlir::OpOperand* tie = ir::tie_of(result);
        const mlir::Value source =
            tie != nullptr ? tie->get() : choose_source(step, result, from_donor, taken);
        if (!source) continue;
        taken.insert(source);
        if (tie == nullptr) overwrites_[result] = source;
        if (from_donor.contains(source)) from_donor.insert(result);
      }
    }
  }

  mlir::Value choose_source(ir::StepOpInterface step, mlir::OpResult result,
                            const llvm::DenseSet<mlir::Value>& from_donor,
                            const llvm::SmallPtrSetImpl<mlir::Value>& taken) const {
    const bool wants_donor = placement_.allocation_of(result) == nullptr;
    mlir::Value fallback;
    for (const mlir::Value source : step.getSources(result.getResultNumber())) {
      if (taken.contains(source) || !liveness_.may_overwrite(source, result) ||
          tied_successor(source)) {
        continue;
      }
      if (wants_donor && from_donor.contains(source)) return source;
      if (!fallback && (wants_donor || placement_.allocation_of(source) == nullptr))
        fallback = source;
    }
    return fallback;
  }

  void pair_by_data_flow() {
    for (const mlir::OpOperand& output : ir::outputs_of(function_)) {
      std::vector<Chain> path;
      mlir::Value value = output.get();
      while (value && placement_.allocation_of(value) == nullptr) {
        path.push_back(Chain::through(value));
        value = overwrites_.lookup(path.back().head);
      }
      Allocation* allocation = value ? placement_.allocation_of(value) : nullptr;
      if (allocation == nullptr || placement_.holds_output(*allocation)) continue;
      for (const Chain chain : llvm::reverse(path)) placement_.try_assign(chain, *allocation);
    }
  }

  /// The earliest output takes the donor that died first, which pairs as many as can be paired.
  void pair_by_size() {
    std::map<int64_t, std::multimap<int, Allocation*>> donors;
    for (const mlir::Value input : ir::inputs_of(function_)) {
      if (!is_free_donor(input)) continue;
      Allocation* allocation = placement_.allocation_of(input);
      donors[allocation->bytes].emplace(liveness_.death(Placement::last_value(*allocation)),
                                        allocation);
    }
    std::multimap<int, mlir::OpOperand*> outputs;
    for (mlir::OpOperand& output : ir::outputs_of(function_)) {
      if (placement_.allocation_of(output.get()) != nullptr) continue;
      outputs.emplace(liveness_.birth(Chain::through(output.get()).head), &output);
    }
    for (const auto& [birth, output] : outputs) {
      const Chain chain = Chain::through(output->get());
      const int64_t bytes = ir::type_of(chain.head).bytes();
      auto& sized = donors[bytes];
      if (!sized.empty() && placement_.try_assign(chain, *sized.begin()->second)) {
        verdicts_[sized.begin()->second] = ir::Verdict::DonatedBySize;
        sized.erase(sized.begin());
      } else {
        placement_.allocate(ir::Pool::Output, output->getOperandNumber(), chain);
        unpaired_sizes_.insert(bytes);
      }
    }
  }

  /// Lets the temporaries that an output overwrites live in the output's buffer.
  void extend_backward(mlir::Value output) {
    Allocation& allocation = *placement_.allocation_of(output);
    mlir::Value source = overwrites_.lookup(Chain::through(output).head);
    while (source && placement_.allocation_of(source) == nullptr) {
      const Chain chain = Chain::through(source);
      if (!placement_.try_assign(chain, allocation)) return;
      source = overwrites_.lookup(chain.head);
    }
  }

  void place_temporaries() {
    std::multimap<int64_t, Allocation*> leftovers;
    for (const mlir::Value input : ir::inputs_of(function_)) {
      Allocation* allocation = placement_.allocation_of(input);
      if (is_free_donor(input)) leftovers.emplace(allocation->bytes, allocation);
    }
    const auto reuse = [&](Chain chain) {
      const mlir::Value source = overwrites_.lookup(chain.head);
      if (source && placement_.try_assign(chain, *placement_.allocation_of(source))) return true;
      auto donor = leftovers.lower_bound(ir::type_of(chain.head).bytes());
      for (int i = 0; i < kMaxDonorsTried && donor != leftovers.end(); ++i, ++donor) {
        if (placement_.try_assign(chain, *donor->second)) return true;
      }
      return false;
    };
    for (mlir::Operation& step : function_.front()) {
      for (const mlir::Value result : step.getResults()) {
        if (placement_.allocation_of(result) != nullptr) continue;
        const Chain chain = Chain::through(result);
        if (!reuse(chain)) placement_.allocate(ir::Pool::Arena, 0, chain);
      }
    }
  }

  std::vector<Allocation*> allocations_in(ir::Pool pool) {
    std::vector<Allocation*> allocations;
    for (Allocation& allocation : placement_.allocations()) {
      if (allocation.pool == pool) allocations.push_back(&allocation);
    }
    return allocations;
  }

  std::vector<Reservation> reservations_of(const std::vector<Allocation*>& allocations) const {
    std::vector<Reservation> reservations;
    reservations.reserve(allocations.size());
    for (const Allocation* allocation : allocations) {
      reservations.push_back({.first = allocation->chains.begin()->first,
                              .last = liveness_.death(Placement::last_value(*allocation)),
                              .bytes = allocation->bytes});
    }
    return reservations;
  }

  void overlay_temporaries(Packing packing) {
    const std::vector<Allocation*> temporaries = allocations_in(ir::Pool::Arena);
    const std::vector<Allocation*> outputs = allocations_in(ir::Pool::Output);
    const auto idle = llvm::map_to_vector(outputs, [](const Allocation* allocation) {
      return IdleOutput{.first = allocation->chains.begin()->first, .bytes = allocation->bytes};
    });
    const auto choose = packing == Packing::Tight ? overlay_all : overlay_peak;
    for (const Overlay& overlay : choose(reservations_of(temporaries), idle)) {
      Allocation& allocation = *temporaries[overlay.reservation];
      allocation.pool = ir::Pool::Output;
      allocation.index = outputs[overlay.output]->index;
      allocation.at = overlay.offset;
    }
  }

  int64_t pack(Packing packing) {
    const std::vector<Allocation*> allocations = allocations_in(ir::Pool::Arena);
    std::vector<Reservation> reservations = reservations_of(allocations);
    const int64_t bytes = pack_arena(reservations, packing);
    for (auto [allocation, reservation] : llvm::zip(allocations, reservations))
      allocation->index = reservation.offset;
    return bytes;
  }

  ir::Verdict verdict_of(mlir::BlockArgument input) {
    if (!function_.getArgAttr(input.getArgNumber(), ir::kDonor)) return ir::Verdict::StillReachable;
    if (!ir::is_donor(input)) return ir::Verdict::DonationOff;
    const Allocation* allocation = placement_.allocation_of(input);
    if (placement_.holds_output(*allocation)) {
      return verdicts_.lookup_or(allocation, ir::Verdict::DonatedByDataFlow);
    }
    return unpaired_sizes_.contains(allocation->bytes) ? ir::Verdict::WouldNeedCopy
                                                       : ir::Verdict::NoOutputLeft;
  }

  void annotate(int64_t arena_bytes) {
    mlir::Builder builder(function_.getContext());
    for (mlir::Operation& step : function_.front().without_terminator()) {
      const auto slots = llvm::map_to_vector(step.getResults(), [&](mlir::Value result) {
        const Allocation* allocation = placement_.allocation_of(result);
        return mlir::Attribute(
            builder.getAttr<ir::SlotAttr>(allocation->pool, allocation->index, allocation->at));
      });
      step.setAttr(ir::kSlots, builder.getArrayAttr(slots));
    }
    llvm::SmallVector<mlir::DictionaryAttr> attributes;
    function_.getAllArgAttrs(attributes);
    for (const mlir::BlockArgument input : ir::inputs_of(function_)) {
      mlir::NamedAttrList list(attributes[input.getArgNumber()]);
      list.set(ir::kVerdict, builder.getAttr<ir::VerdictAttr>(verdict_of(input)));
      attributes[input.getArgNumber()] = list.getDictionary(builder.getContext());
    }
    function_.setAllArgAttrs(attributes);
    function_->setAttr(ir::kArenaBytes, builder.getI64IntegerAttr(arena_bytes));
  }

  mlir::func::FuncOp function_;
  Liveness liveness_;
  Placement placement_;
  /// From the head of a chain to the tail of the chain that it may overwrite.
  llvm::DenseMap<mlir::Value, mlir::Value> overwrites_;
  llvm::DenseMap<const Allocation*, ir::Verdict> verdicts_;
  llvm::DenseSet<int64_t> unpaired_sizes_;
};

}  // namespace

mlir::LogicalResult assign_buffers(mlir::func::FuncOp function, Packing packing) {
  if (mlir::failed(ir::verify_steps(function))) return mlir::failure();
  return Assignment(function).run(packing);
}

}  // namespace tarry::alias
