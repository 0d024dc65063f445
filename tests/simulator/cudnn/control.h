#pragma once

// What a test can ask of the stand-in for cuDNN. Implemented in its libcudnn.so.9.

#include <cstdint>

namespace simulator::cudnn {

struct Counts {
  /// Plans that were made from an engine, and from their serialised form.
  uint64_t plans_built = 0;
  uint64_t plans_loaded = 0;
  /// What has run, directly or in a graph, so wait for the stream first.
  uint64_t convolutions = 0;
  uint64_t attention_forward = 0;
  uint64_t attention_backward = 0;
};

/// Returns the counts since the last call.
Counts take_counts();

/// The graphs that its heuristics find no engine for.
struct Declines {
  bool convolutions = false;
  bool attention_forward = false;
  bool attention_backward = false;
  /// It has an engine, but cannot build a plan of it.
  bool builds = false;
};

/// Holds until the next call. `{}` declines nothing.
void decline(Declines declines);

}  // namespace simulator::cudnn
