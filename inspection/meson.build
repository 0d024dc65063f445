inspection_lib = static_library(
  'inspection',
  'breakdown.cc',
  'description.cc',
  'difference.cc',
  'graph_text.cc',
  'html_report.cc',
  'peak_report.cc',
  'profile_report.cc',
  'recomputation.cc',
  'tables.cc',
  'user_lines.cc',
  'words.cc',
  dependencies: [executable_dep, json, llvm],
  kwargs: layer,
)

inspection_dep = declare_dependency(link_with: inspection_lib, dependencies: [executable_dep, json])
