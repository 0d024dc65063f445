executable_proto = custom_target(
  input: 'executable.proto',
  output: ['executable.pb.h', 'executable.pb.cc'],
  command: protoc_command,
)

subdir('cache')

runtime_cuda = files(
  'cuda/assembler.cc',
  'cuda/blas.cc',
  'cuda/context.cc',
  'cuda/cuda_device.cc',
  'cuda/cuda_stream.cc',
  'cuda/device_memory.cc',
  'cuda/driver.cc',
  'cuda/gemm.cc',
  'cuda/module_cache.cc',
  'cuda/nccl.cc',
  'cuda/nccl_group.cc',
  'cuda/pinned_memory.cc',
  'cuda/program.cc',
  'cuda/replays.cc',
  'cuda/shared_library.cc',
  'cuda/staging_ring.cc',
  'cuda/survey.cc',
  'cuda/timeline.cc',
)
runtime_without_cuda = files('cuda/absent.cc')

# GCC compiles this one file, for the reason that cpu/openmp.h gives.
openmp_object = custom_target(
  input: 'cpu/openmp.cc',
  output: 'openmp.o',
  depend_files: 'cpu/openmp.h',
  command: [find_program('g++'), '-std=c++20', '-O2', '-fPIC', '-fopenmp', '-I@SOURCE_ROOT@', '-c', '@INPUT@', '-o', '@OUTPUT@'],
)

runtime_lib = static_library(
  'runtime',
  'allocator.cc',
  'background.cc',
  'cpu/banded_convolver.cc',
  'cpu/convolver.cc',
  'cpu/cpu_device.cc',
  'cpu/cpu_stream.cc',
  'cpu/direct_convolver.cc',
  'cpu/gemm.cc',
  'cpu/host_memory.cc',
  'cpu/library_convolver.cc',
  'cpu/linker.cc',
  'cpu/openmp_team.cc',
  'cpu/patches.cc',
  'cpu/pool_team.cc',
  'cpu/program.cc',
  'cpu/tiled_product.cc',
  'cpu/tiles.cc',
  'cpu/winograd_convolver.cc',
  'device.cc',
  'executable.cc',
  'executable_cache.cc',
  'executor.cc',
  'frame.cc',
  'process.cc',
  'product.cc',
  'ranks/group.cc',
  'ranks/mpi.cc',
  'ranks/steps.cc',
  'settings.cc',
  'stream.cc',
  with_cuda ? runtime_cuda : runtime_without_cuda,
  openmp_object,
  executable_proto,
  cache_sources,
  dependencies: [graph_dep, xxhash, llvm, dnnl, gomp, cuda_headers, dependency('dl')],
  kwargs: layer,
)

runtime_dep = declare_dependency(
  link_with: runtime_lib,
  sources: [executable_proto[0], entry_proto[0]],
  dependencies: graph_dep,
)
