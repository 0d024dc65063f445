#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tarry/export.h"
#include "tarry/format.h"

namespace tarry {

/// A folder of compiled graphs. The `tarry` command prints what these return.
///
/// A `hash` may be any prefix of one that has at least four digits and fits no other. Looking at an
/// entry does not count as using it.
class TARRY_API Cache {
 public:
  /// The folder that this process trains with.
  Cache();
  explicit Cache(std::string folder);

  const std::string& folder() const { return folder_; }

  /// Of its graphs, the most recently used first.
  std::vector<std::string> hashes() const;
  std::string list(Format format = Format::Text) const;
  std::string stats(Format format = Format::Text) const;

  /// Its aliases, each input that is not donated and why, its copies, kernels and memory plan.
  std::string show(const std::string& hash, Format format = Format::Text) const;
  /// The graph as this build compiles it, after one stage. An unknown stage's error lists them all.
  std::string stage(const std::string& hash, const std::string& stage) const;
  /// For Graphviz.
  std::string dot(const std::string& hash) const;
  /// What makes `second` another graph than `first`. Nothing if they are the same.
  std::optional<std::string> diff(const std::string& first, const std::string& second) const;
  /// One HTML page.
  std::string report() const;

  struct Damage {
    std::string file;
    std::string reason;
  };
  /// Reads every file whole.
  std::vector<Damage> verify() const;

  struct Removed {
    int64_t files = 0;
    int64_t bytes = 0;
  };
  /// Removes damaged files, and then the least recently used, down to a size such as "500M". With
  /// none given, that is TARRY_CACHE_SIZE.
  Removed prune(const std::string& max_size = "") const;
  /// Removes Tarry's files, and no others.
  Removed clear() const;

  /// Compiles a stored graph for "cpu" or for a GPU such as "sm_90", which need not be here. It
  /// stores the result, and returns its hash.
  std::string compile(const std::string& hash, const std::string& target) const;

 private:
  std::string folder_;
};

}  // namespace tarry
