entry_proto = custom_target(
  input: 'entry.proto',
  output: ['entry.pb.h', 'entry.pb.cc'],
  depend_files: files('../../graph/graph.proto', '../executable.proto'),
  command: protoc_command,
)

# All that decides what an executable holds, and what the runtime makes of it.
compiler_sources = []
foreach folder : ['graph', 'mlir_dialect', 'alias_analysis', 'lowering', 'runtime']
  compiler_sources += meson.project_source_root() / folder
endforeach

build_id = custom_target(
  output: 'build_id.cc',
  command: [build_id_script, '@OUTPUT@', llvm_version, compiler_sources],
  build_always_stale: true,
)

cache_sources = [
  files('disk_cache.cc', 'entry.cc', 'envelope.cc', 'executable_check.cc', 'folder.cc'),
  entry_proto,
  build_id,
]
