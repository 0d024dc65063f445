runtime_cuda = files(
  'cuda/context.cc',
  'cuda/cuda_device.cc',
  'cuda/cuda_stream.cc',
  'cuda/cudnn/descriptions.cc',
  'cuda/cudnn/library.cc',
  'cuda/device_memory.cc',
  'cuda/module_cache.cc',
  'cuda/nccl_group.cc',
  'cuda/pinned_memory.cc',
  'cuda/planner.cc',
  'cuda/program.cc',
  'cuda/replays.cc',
  'cuda/staging_ring.cc',
  'cuda/survey.cc',
  'cuda/thunks/convolution.cc',
  'cuda/thunks/flash_attention.cc',
  'cuda/thunks/matmul.cc',
  'cuda/thunks/table.cc',
  'cuda/timeline.cc',
)
runtime_without_cudnn = files('cuda/cudnn/absent.cc')
runtime_without_cuda = files('cuda/absent.cc')

# PyTorch has its own copy of the front end's inline functions, so these are hidden. They only
# describe graphs, and optimizing them would double a long compile.
cudnn_libs = []
if with_cudnn
  cudnn_libs += static_library(
    'cudnn_plans',
    'cuda/cudnn/plan.cc',
    dependencies: [graph_dep, cudnn_headers],
    override_options: 'optimization=0',
    kwargs: layer + {'gnu_symbol_visibility': 'hidden'},
  )
else
  runtime_cuda += runtime_without_cudnn
endif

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
  'collectives/group.cc',
  'collectives/mpi.cc',
  'collectives/steps.cc',
  'cpu/convolution/banded_convolver.cc',
  'cpu/convolution/convolver.cc',
  'cpu/convolution/direct_convolver.cc',
  'cpu/convolution/library_convolver.cc',
  'cpu/convolution/non_finite.cc',
  'cpu/convolution/patches.cc',
  'cpu/convolution/winograd_convolver.cc',
  'cpu/cpu_device.cc',
  'cpu/cpu_stream.cc',
  'cpu/gemm/gemm.cc',
  'cpu/gemm/tiled_gemm.cc',
  'cpu/gemm/tiles.cc',
  'cpu/host_memory.cc',
  'cpu/linker.cc',
  'cpu/openmp_pool.cc',
  'cpu/program.cc',
  'cpu/stealing_pool.cc',
  'cpu/thunks/bfloat16_matmul.cc',
  'cpu/thunks/convolution.cc',
  'cpu/thunks/matmul.cc',
  'cpu/thunks/scan.cc',
  'cpu/thunks/sort.cc',
  'cpu/thunks/table.cc',
  'device.cc',
  'dry/dry_device.cc',
  'dry/dry_stream.cc',
  'executable.cc',
  'executor.cc',
  'frame.cc',
  'matmul_shape.cc',
  'stream.cc',
  with_cuda ? runtime_cuda : runtime_without_cuda,
  openmp_object,
  link_with: cudnn_libs,
  dependencies: [executable_dep, llvm, dnnl, gomp, cuda_headers, dependency('dl')],
  kwargs: layer,
)

runtime_dep = declare_dependency(link_with: runtime_lib, dependencies: executable_dep)
