inspection_lib = static_library(
  'inspection',
  'cache.cc',
  'description.cc',
  'difference.cc',
  'graph_text.cc',
  'html_report.cc',
  'profile_report.cc',
  'system_info.cc',
  'tables.cc',
  'words.cc',
  cpp_args: '-DTARRY_VERSION="@0@"'.format(meson.project_version()),
  dependencies: [lowering_dep, json, llvm, dnnl],
  kwargs: layer,
)

inspection_dep = declare_dependency(link_with: inspection_lib, dependencies: [lowering_dep, json])

public_headers += files('cache.h', 'format.h', 'system_info.h')
