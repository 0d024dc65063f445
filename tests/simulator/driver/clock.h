#pragma once

#include <algorithm>
#include <cstdint>
#include <map>

namespace simulator {

/// A sequence of work in which each piece follows the one before: a stream, or a branch of a graph.
using Track = uint64_t;

/// A vector clock: a set of work, given as the last piece that it includes on each track.
struct Clock {
  /// Pieces are numbered from one, and their numbers rise along a track.
  std::map<Track, uint64_t> latest;

  bool includes(Track track, uint64_t number) const {
    const auto found = latest.find(track);
    return found != latest.end() && number <= found->second;
  }
  void include(Track track, uint64_t number) { latest[track] = std::max(latest[track], number); }
  void include(const Clock& other) {
    for (const auto& [track, number] : other.latest) include(track, number);
  }
};

}  // namespace simulator
