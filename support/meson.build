# NVIDIA's libraries are loaded at run time. The compiler and the runtime both call them.
support_cuda = files(
  'nvidia/assembler.cc',
  'nvidia/blas.cc',
  'nvidia/driver.cc',
  'nvidia/nccl.cc',
  'nvidia/shared_library.cc',
  'nvidia/solver.cc',
)

support_lib = static_library(
  'support',
  'background.cc',
  'call_stack.cc',
  'environment.cc',
  'process.cc',
  'settings.cc',
  with_cuda ? support_cuda : [],
  dependencies: [graph_dep, llvm, cuda_headers, dependency('dl')],
  kwargs: layer,
)

support_dep = declare_dependency(link_with: support_lib, dependencies: graph_dep)
