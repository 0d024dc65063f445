#pragma once

#include <string>

#include "tarry/export.h"
#include "tarry/format.h"
#include "tarry/tensor.h"

namespace tarry {

/// The recorded ops that the tensor waits for, one on each line. It cuts nothing.
TARRY_API std::string pending_graph(const Tensor& tensor);

struct NoCompileOptions {
  /// Lets a graph come from the disk. Without this, a test fails the same on a warm cache as on a
  /// cold one.
  bool allow_disk = false;
};

/// While it lives, a cut by this thread throws if its graph is new, and says what is new about it.
/// The recording stays as it was, so a later cut can still run it.
class TARRY_API NoCompileGuard {
 public:
  explicit NoCompileGuard(const NoCompileOptions& options = {});
  ~NoCompileGuard();
  NoCompileGuard(const NoCompileGuard&) = delete;
  NoCompileGuard& operator=(const NoCompileGuard&) = delete;

 private:
  NoCompileOptions options_;
};

/// While it lives, a cut by this thread throws if a tensor that is updated in place would not keep
/// its buffer, and says why. The recording stays as it was.
class TARRY_API DonationGuard {
 public:
  DonationGuard();
  ~DonationGuard();
  DonationGuard(const DonationGuard&) = delete;
  DonationGuard& operator=(const DonationGuard&) = delete;
};

/// Times each kernel, matmul and copy of the steps that are cut while it lives. A GPU then replays
/// no CUDA graph. There may be one at a time.
class TARRY_API Profile {
 public:
  Profile();
  ~Profile();
  Profile(const Profile&) = delete;
  Profile& operator=(const Profile&) = delete;

  /// These wait for the steps that have been cut.
  std::string table(Format format = Format::Text) const;
  /// JSON for chrome://tracing or Perfetto.
  std::string chrome_trace() const;
};

}  // namespace tarry
