graph_proto = custom_target(
  input: 'graph.proto',
  output: ['graph.pb.h', 'graph.pb.cc'],
  command: protoc_command,
)

graph_lib = static_library(
  'graph',
  'attention.cc',
  'call.cc',
  'checked_graph.cc',
  'collective.cc',
  'convolution.cc',
  'device.cc',
  'dims.cc',
  'dtype_table.cc',
  'flash_attention.cc',
  'graph.cc',
  'graph_proto.cc',
  'graph_upgrade.cc',
  'hash.cc',
  'layout.cc',
  'rounded_call.cc',
  'routine.cc',
  'scan.cc',
  'shape_rules.cc',
  'sort.cc',
  graph_proto,
  dependencies: [fmt, protobuf, xxhash],
  kwargs: layer,
)

graph_dep = declare_dependency(
  link_with: graph_lib,
  sources: graph_proto[0],
  include_directories: root,
  dependencies: [fmt, protobuf],
)


