workloads_dep = declare_dependency(
  link_with: static_library('workloads', 'workloads.cc', dependencies: internal_dep),
  dependencies: internal_dep,
)

executable('train', 'train.cc', dependencies: [workloads_dep, cli11, json])
if host_machine.cpu_family() == 'x86_64'
  executable('matmul', 'matmul.cc', 'peak.cc', dependencies: [internal_dep, llvm, cli11])
endif
executable('cache', 'cache.cc', dependencies: tarry_dep)
