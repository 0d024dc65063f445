engine_lib = static_library(
  'engine',
  'backends.cc',
  'cache/cache.cc',
  'cache/disk_cache.cc',
  'cache/folder.cc',
  'cache/memory_cache.cc',
  'dry_values.cc',
  'engine.cc',
  'executables.cc',
  'forecaster.cc',
  'specializer.cc',
  'system_info.cc',
  'watchers.cc',
  cpp_args: '-DTARRY_VERSION="@0@"'.format(meson.project_version()),
  dependencies: [lowering_dep, runtime_dep, inspection_dep, llvm],
  kwargs: layer,
)

engine_dep = declare_dependency(link_with: engine_lib, dependencies: [lowering_dep, runtime_dep, inspection_dep])
