// An access is a lattice of elements. Its closest axes make *runs* with no whole sector between two
// elements, and its other axes repeat those runs:
//
//   strides [16, 2], extents [3, 4], in float32    x.x.x.x.        x.x.x.x.        x.x.x.x.
//   sectors of 32 bytes                           |1       |      |2       |      |3       |
//
// An axis along which an index moves the access only repeats its runs, wherever they then lie.

#include "lowering/traffic.h"

#include <algorithm>
#include <numeric>

#include "mlir_dialect/annotations.h"

namespace tarry::lowering {
namespace {

using mlir::Value;

constexpr int64_t kSectorBytes = 32;

/// The sectors that some accesses to one array touch.
struct Footprint {
  /// As if no two of the accesses met.
  double bytes = 0;
  /// They lie within these bytes of the array.
  int64_t begin = INT64_MAX;
  int64_t end = 0;

  void add(const Footprint& other) {
    bytes += other.bytes;
    begin = std::min(begin, other.begin);
    end = std::max(end, other.end);
  }

  int64_t distinct_bytes() const {
    if (bytes == 0) return 0;
    const int64_t sectors = llvm::divideCeilSigned(end, kSectorBytes) - begin / kSectorBytes;
    return static_cast<int64_t>(std::min(bytes, static_cast<double>(sectors * kSectorBytes)));
  }
};

/// In bytes.
struct Axis {
  int64_t stride;
  int64_t extent;
};

/// The bytes of the sectors that a lattice of elements touches, from `start` on.
double lattice_bytes(llvm::MutableArrayRef<Axis> axes, int64_t start, int64_t element_bytes) {
  std::ranges::sort(axes, {}, &Axis::stride);
  int64_t reach = element_bytes;
  for (; !axes.empty() && axes.front().stride < reach + kSectorBytes; axes = axes.drop_front())
    reach += (axes.front().extent - 1) * axes.front().stride;

  int64_t alignment = std::gcd(kSectorBytes, start);
  for (const Axis& axis : axes) alignment = std::gcd(alignment, axis.stride);
  // This is the mean over the places in a sector where a run can start.
  auto bytes = static_cast<double>(llvm::alignTo(reach, alignment) + kSectorBytes - alignment);
  for (const auto [stride, extent] : axes) {
    // Repeats that overlap, as windows do, are taken to be no denser than one of them.
    const int64_t grown = reach + (extent - 1) * stride;
    bytes *= std::min(static_cast<double>(extent),
                      static_cast<double>(grown) / static_cast<double>(reach));
    reach = grown;
  }
  return bytes;
}

class Counter {
 public:
  Counter(ir::LaunchOp launch, const KernelPlan& plan, llvm::ArrayRef<int64_t> extents)
      : constants_(launch.getConstants()), plan_(plan), extents_(extents) {}

  /// `array` is the kernel's argument for `tensor`.
  void count(mlir::BlockArgument array, Value tensor) {
    if (!ir::is_tensor(tensor.getType())) return;
    const graph::Type type = ir::type_of(tensor);
    Footprint reads;
    Footprint writes;
    for (mlir::Operation* user : array.getUsers()) {
      if (auto load = mlir::dyn_cast<ir::LoadOp>(user)) reads.add(footprint_of(load, type));
      if (auto store = mlir::dyn_cast<ir::StoreOp>(user)) {
        const Footprint target = footprint_of(store, type);
        writes.add(target);
        if (store.getAdd()) reads.add(target);
      }
    }
    traffic.read_bytes += reads.distinct_bytes();
    traffic.written_bytes += writes.distinct_bytes();
  }

  Traffic traffic;

 private:
  /// Nothing unless the launch passes it as a constant.
  std::optional<int64_t> constant(Value value) const {
    const auto argument = mlir::dyn_cast<mlir::BlockArgument>(value);
    if (!argument || argument.getArgNumber() >= constants_.size()) return std::nullopt;
    return constants_[argument.getArgNumber()];
  }

  template <typename AddressOp>
  Footprint footprint_of(AddressOp access, const graph::Type& type) const {
    const int64_t element_bytes = graph::info(type.dtype).bytes;
    int64_t begin = static_cast<int64_t>(access.getOffset()) * element_bytes;
    bool moves = false;
    Axes indexed;
    for (const Value shift : access.getShifts()) {
      begin += constant(shift).value_or(0) * element_bytes;
      moves |= !constant(shift);
      indexed |= plan_.varies(shift);
    }

    int64_t end = begin + element_bytes;
    double repeats = 1;
    llvm::SmallVector<Axis> axes;
    auto argument = access.getStrides().begin();
    for (size_t axis = 0; axis < extents_.size(); ++axis) {
      const int64_t written = access.getStaticStrides()[axis];
      const int64_t stride =
          element_bytes * (mlir::ShapedType::isDynamic(written) ? *constant(*argument++) : written);
      (stride < 0 ? begin : end) += (extents_[axis] - 1) * stride;
      if (indexed[axis]) {
        repeats *= static_cast<double>(extents_[axis]);
      } else if (stride != 0 && extents_[axis] > 1) {
        axes.push_back({.stride = std::abs(stride), .extent = extents_[axis]});
      }
    }
    return {.bytes = repeats * lattice_bytes(axes, begin, element_bytes),
            .begin = moves ? 0 : std::max<int64_t>(begin, 0),
            .end = moves ? type.bytes() : std::min(end, type.bytes())};
  }

  llvm::ArrayRef<int64_t> constants_;
  const KernelPlan& plan_;
  llvm::ArrayRef<int64_t> extents_;
};

/// A custom kernel has no loads and stores to go by, but its last constants are an offset, three
/// sizes and three strides for each tensor. Only a scatter has a base, of which it touches no more
/// elements than an operand has.
Traffic traffic_of_custom_kernel(ir::LaunchOp launch) {
  constexpr size_t kRank = 3;
  constexpr size_t kLayoutWords = 1 + 2 * kRank;
  const auto operands = llvm::filter_to_vector(launch.getInputs().getTypes(), ir::is_tensor);
  llvm::ArrayRef<int64_t> layouts =
      launch.getConstants().take_back(kLayoutWords * (operands.size() + launch.getNumResults()));
  int64_t most_elements = 0;
  const auto next_bytes = [&](mlir::Type tensor) {
    const int64_t element_bytes = ir::element_bytes(tensor);
    const llvm::ArrayRef<int64_t> sizes = layouts.slice(1, kRank);
    llvm::SmallVector<Axis> axes;
    for (const auto [size, stride] : llvm::zip(sizes, layouts.drop_front(1 + kRank))) {
      if (size > 1) axes.push_back({.stride = std::abs(stride) * element_bytes, .extent = size});
    }
    const double bytes = lattice_bytes(axes, layouts.front() * element_bytes, element_bytes);
    most_elements = std::max(most_elements, llvm::product_of(sizes));
    layouts = layouts.drop_front(kLayoutWords);
    return static_cast<int64_t>(bytes);
  };

  Traffic traffic;
  for (const mlir::Type operand : operands) traffic.read_bytes += next_bytes(operand);
  if (launch.getBases().empty()) {
    for (const mlir::Type result : launch.getResultTypes())
      traffic.written_bytes += next_bytes(result);
  } else {
    const graph::Type table = ir::type_of(launch.getResult(0));
    traffic.written_bytes = std::min(table.bytes(), most_elements * graph::info(table.dtype).bytes);
    traffic.read_bytes += traffic.written_bytes;
  }
  return traffic;
}

}  // namespace

Traffic traffic_of(ir::LaunchOp launch, ir::KernelOp kernel, const KernelPlan& plan,
                   llvm::ArrayRef<int64_t> extents) {
  if (kernel->hasAttr(ir::kCallee)) return traffic_of_custom_kernel(launch);
  Counter counter(launch, plan, extents);
  unsigned argument = launch.getConstants().size();
  for (const Value input : launch.getInputs())
    counter.count(kernel.getBody()->getArgument(argument++), input);
  for (const Value result : launch.getResults())
    counter.count(kernel.getBody()->getArgument(argument++), result);
  return counter.traffic;
}

}  // namespace tarry::lowering
