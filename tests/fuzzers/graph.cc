// The input is a Graph in protobuf's text format, which has no lengths for a mutation to break.

#include <string>

#include <google/protobuf/text_format.h>

#include "graph/graph_proto.h"
#include "tarry/error.h"
#include "tests/fuzzers/target.h"
#include "tests/stored_graph.h"

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace tarry;
  proto::Graph stored;
  if (!google::protobuf::TextFormat::ParseFromString(std::string(test::as_text(data, size)),
                                                     &stored))
    return -1;
  graph::Graph read;
  try {
    read = graph::from_proto(stored);
  } catch (const Error&) {
    return 0;
  }
  const graph::Graph again = graph::from_proto(test::to_proto(read));
  test::require(again == read && again.structure_hash() == read.structure_hash(),
                "it comes back equal");
  return 0;
}
