alias_lib = static_library(
  'alias_analysis',
  'arena.cc',
  'assign_buffers.cc',
  'chain.cc',
  'check_plan.cc',
  'insert_copies.cc',
  'liveness.cc',
  'idle_outputs.cc',
  'placement.cc',
  cpp_pch: '../mlir_dialect/pch/mlir.h',
  dependencies: dialect_dep,
  kwargs: layer,
)

alias_dep = declare_dependency(link_with: alias_lib, dependencies: dialect_dep)
