#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "tarry/device.h"

// The environment variables. A value that makes no sense is an error, never a silent default.

namespace tarry {

struct CacheSettings {
  bool enabled = true;
  bool read_only = false;
  /// Whether the user trusts everyone who can write to the folder.
  bool shared = false;
  /// Empty if the environment names no place for it.
  std::string folder;
  int64_t max_bytes = 1'000'000'000;

  static CacheSettings from_environment();
};

/// What torchrun or mpirun has told this process.
struct Launch {
  /// Among the ranks on this machine.
  int local_rank = 0;
  int local_ranks = 1;
  /// All that mpirun started.
  int mpi_ranks = 1;

  static Launch from_environment();
};

struct Settings {
  std::optional<tarry::Device> device;
  /// The device is "cuda", which is this rank's own GPU.
  bool any_gpu = false;
  Launch launch;
  int threads = 1;
  std::optional<int64_t> memory_limit;
  bool donate = true;
  bool cuda_graphs = true;
  bool explain = false;
  CacheSettings cache;

  static Settings from_environment();
};

/// Bytes, from such text as 4096, 500M, 1.5GB or 2GiB. `what` starts the error.
int64_t parse_size(std::string_view what, std::string_view text);

}  // namespace tarry
