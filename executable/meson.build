executable_proto = custom_target(
  input: 'executable.proto',
  output: ['executable.pb.h', 'executable.pb.cc'],
  depend_files: files('../graph/graph.proto'),
  command: protoc_command,
)
entry_proto = custom_target(
  input: 'entry.proto',
  output: ['entry.pb.h', 'entry.pb.cc'],
  depend_files: files('../graph/graph.proto', 'executable.proto'),
  command: protoc_command,
)

# All that decides what an executable holds, and what the runtime makes of it.
compiler_sources = []
foreach folder : ['graph', 'executable', 'mlir_dialect', 'alias_analysis', 'lowering', 'runtime']
  compiler_sources += meson.project_source_root() / folder
endforeach
build_id = custom_target(
  output: 'build_id.cc',
  command: [build_id_script, '@OUTPUT@', llvm_version, compiler_sources],
  build_always_stale: true,
)

executable_lib = static_library(
  'executable',
  'card.cc',
  'custom_call.cc',
  'entry.cc',
  'envelope.cc',
  'step_cost.cc',
  'upgrade.cc',
  'validate.cc',
  executable_proto,
  entry_proto,
  build_id,
  dependencies: [support_dep, xxhash, json, llvm],
  kwargs: layer,
)

executable_dep = declare_dependency(
  link_with: executable_lib,
  sources: [executable_proto[0], entry_proto[0]],
  dependencies: support_dep,
)
