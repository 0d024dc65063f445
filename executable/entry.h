#pragma once

#include <string>
#include <string_view>

#include "executable/entry.pb.h"
#include "executable/target.h"
#include "graph/graph.h"

namespace tarry::cache {

/// A hash of the compiler's source, and of the versions of what it is built on.
extern const char* const kBuildId;

/// A graph, with where it came from and how it is to be compiled.
struct Request {
  graph::Graph graph;
  proto::Origin origin;
  proto::Recipe recipe;

  /// The name of its entry, which is the hash that users see.
  std::string key() const;
};

/// A compiled graph, as the disk keeps it.
struct Entry {
  Request request;
  proto::Executable executable;
  double compile_seconds = 0;

  /// Throws, with the reason, unless `file` is whole and was written under `key`.
  static Entry parse(std::string_view key, std::string_view file);
};

proto::Summary summary_of(const Request& request, const proto::Executable& executable,
                          double compile_seconds);
/// The whole of an entry's file.
std::string serialize(const Request& request, const proto::Executable& executable,
                      double compile_seconds);

/// What a listing knows of an entry, which is less than all of its file.
struct Listed {
  std::string key;
  int64_t bytes = 0;
  /// When it was last written or used, in nanoseconds since 1970.
  int64_t used_at = 0;
  proto::Summary summary;
};

/// An entry's summary, from the start of its file alone.
proto::Summary parse_summary(std::string_view key, std::string_view start);

std::string kernel_key(const std::string& kernel);
std::string serialize_kernel(std::string_view key, const std::string& code);
std::string parse_kernel(std::string_view key, std::string_view file);

Target target_of(const proto::Recipe& recipe);

}  // namespace tarry::cache
