// The checks that depend on a tensor's values. Each is decided at once if the host knows enough
// (known_values.h), and then it throws a DataError or records nothing. Otherwise the next cut asks
// the device, and if the check fails, it drops all that was computed from the tensor returned here.
#pragma once

#include <optional>
#include <source_location>
#include <string_view>

#include "lazy/recording/bounds.h"
#include "tarry/tensor.h"

namespace tarry::lazy {

/// The user's op, and their line.
struct Caller {
  std::string_view name;
  std::source_location where;
};

struct IndexOptions {
  /// Whether a negative index counts from the end.
  bool wraps = false;
  std::optional<int64_t> ignored;
  /// PyTorch raises a RuntimeError for some ops.
  bool raises_index_error = true;
};

/// `index`, for an axis of that size. One that is not int64 is left for its op to refuse.
Tensor checked_indices(const Caller& caller, const Tensor& index, int64_t size,
                       const IndexOptions& options = {});

/// `x` with no history, provided that the bools in `holds` are all true.
Tensor checked(const Caller& caller, const Tensor& x, const Tensor& holds,
               std::string_view complaint);

/// Returns an op's new result, after telling the host the bounds that the op guarantees.
Tensor with_bounds(Tensor result, Bounds bounds);

/// A front end may set this, to prepare for an error that comes late. It is called with no lock
/// held.
inline void (*before_deferring_check)() = nullptr;

/// Makes this thread's transaction depend on a tensor.
void depend_on(const Tensor& tensor);

/// While it lives, this thread checks no index, because its own arithmetic keeps them in range.
class TrustedIndices {
 public:
  TrustedIndices();
  ~TrustedIndices();
  TrustedIndices(const TrustedIndices&) = delete;
  TrustedIndices& operator=(const TrustedIndices&) = delete;
};

}  // namespace tarry::lazy
