tarry_opt = executable(
  'tarry-opt',
  'tarry_opt.cc',
  dependencies: [engine_dep, dialect_dep],
  implicit_include_directories: false,
)
