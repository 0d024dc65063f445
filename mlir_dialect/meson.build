generated = []
foreach name, what : {
  'dialect': ['dialect.td', 'dialect'],
  'enums': ['dialect.td', 'enum'],
  'attributes': ['dialect.td', 'attrdef'],
  'interfaces': ['interfaces.td', 'op-interface'],
  'ops': ['ops.td', 'op'],
}
  foreach suffix, part : {'h': 'decls', 'cc': 'defs'}
    generated += custom_target(
      input: what[0],
      output: f'@name@.@suffix@.inc',
      depfile: f'@name@.@suffix@.d',
      command: [mlir_tblgen, '--gen-@0@-@1@'.format(what[1], part)],
    )
  endforeach
endforeach

dialect_lib = static_library(
  'dialect',
  'access.cc',
  'annotations.cc',
  'calls.cc',
  'dialect.cc',
  'folders.cc',
  'indexing.cc',
  'types.cc',
  'verifiers.cc',
  generated,
  cpp_pch: 'pch/mlir.h',
  dependencies: [graph_dep, mlir],
  kwargs: layer,
)

dialect_dep = declare_dependency(
  link_with: dialect_lib,
  sources: generated,
  dependencies: [graph_dep, mlir],
)
