#include "executable/entry.h"

#include <utility>

#include "executable/envelope.h"
#include "executable/upgrade.h"
#include "executable/validate.h"
#include "graph/fail.h"
#include "graph/graph_proto.h"

namespace tarry::cache {
namespace {

std::string hash_of(const std::string& text) {
  return graph::Hash::of(std::as_bytes(std::span(text))).hex();
}

template <typename Message>
Message parsed(std::string_view bytes) {
  Message message;
  if (!message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())))
    fail("it is not a protobuf message");
  return message;
}

}  // namespace

std::string Request::key() const {
  return hash_of(graph.hash().hex() + recipe.SerializeAsString());
}

proto::Summary summary_of(const Request& request, const proto::Executable& executable,
                          double compile_seconds) {
  proto::Summary summary;
  summary.set_graph_hash(request.graph.hash().hex());
  summary.set_outline(request.graph.structure_hash().hex());
  *summary.mutable_recipe() = request.recipe;
  *summary.mutable_cut() = request.origin.cut();
  summary.set_node_count(request.graph.size());
  summary.set_kernel_count(executable.kernels_size());
  for (const proto::Executable::Output& output : executable.outputs()) {
    if (!output.has_donor()) continue;
    summary.set_alias_count(summary.alias_count() + 1);
    summary.set_alias_bytes(summary.alias_bytes() + output.bytes());
  }
  summary.set_arena_bytes(executable.arena_bytes());
  summary.set_compile_seconds(compile_seconds);
  return summary;
}

std::string serialize(const Request& request, const proto::Executable& executable,
                      double compile_seconds) {
  // A message in an arena can borrow its parts, and only reads them here.
  google::protobuf::Arena arena;
  auto& body = *google::protobuf::Arena::CreateMessage<proto::GraphBody>(&arena);
  graph::store(request.graph, *body.mutable_graph());
  body.unsafe_arena_set_allocated_origin(const_cast<proto::Origin*>(&request.origin));
  body.unsafe_arena_set_allocated_executable(const_cast<proto::Executable*>(&executable));
  return seal(request.key(), summary_of(request, executable, compile_seconds).SerializeAsString(),
              body.SerializeAsString());
}

Entry Entry::parse(std::string_view key, std::string_view file) {
  const proto::Summary summary = parse_summary(key, file);
  auto body = parsed<proto::GraphBody>(open_body(key, file));
  Entry entry{.request = {.graph = graph::from_proto(body.graph()),
                          .origin = std::move(*body.mutable_origin()),
                          .recipe = summary.recipe()},
              .executable = std::move(*body.mutable_executable()),
              .compile_seconds = summary.compile_seconds()};
  upgrade(entry.executable);
  validate(entry.executable, entry.request.graph);
  return entry;
}

proto::Summary parse_summary(std::string_view key, std::string_view start) {
  return parsed<proto::Summary>(open_summary(key, start));
}

std::string kernel_key(const std::string& kernel) { return hash_of(kernel + kBuildId); }

std::string serialize_kernel(std::string_view key, const std::string& code) {
  proto::KernelBody body;
  body.set_code(code);
  return seal(key, "", body.SerializeAsString());
}

std::string parse_kernel(std::string_view key, std::string_view file) {
  return parsed<proto::KernelBody>(open_body(key, file)).code();
}

Target target_of(const proto::Recipe& recipe) {
  return {
      .triple = recipe.triple(), .processor = recipe.processor(), .features = recipe.features()};
}

}  // namespace tarry::cache
