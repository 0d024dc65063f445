# Never linked: `run` builds the fuzzers. This keeps their sources compiling, and linted.
static_library(
  'fuzzers',
  'cache_entry.cc',
  'card.cc',
  'graph.cc',
  'idx.cc',
  'safetensors.cc',
  'text_mutator.cc',
  dependencies: [runtime_dep, dependency('zlib')],
  implicit_include_directories: false,
  kwargs: suite,
)
