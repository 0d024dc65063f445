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
  'cuda/solver_thunk.cc',
  'cuda/staging_ring.cc',
  'cuda/survey.cc',
  'cuda/thunks/cholesky.cc',
  'cuda/thunks/convolution.cc',
  'cuda/thunks/eigh.cc',
  'cuda/thunks/fft.cc',
  'cuda/thunks/flash_attention.cc',
  'cuda/thunks/lu.cc',
  'cuda/thunks/matmul.cc',
  'cuda/thunks/qr.cc',
  'cuda/thunks/svd.cc',
  'cuda/thunks/table.cc',
  'cuda/thunks/triangular_solve.cc',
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

runtime_lib = static_library(
  'runtime',
  'allocator.cc',
  'collectives/agreement.cc',
  'collectives/group.cc',
  'collectives/history.cc',
  'collectives/mpi.cc',
  'collectives/steps.cc',
  'collectives/transport.cc',
  'cpu/convolution/depthwise.cc',
  'cpu/convolution/direct.cc',
  'cpu/convolution/non_finite.cc',
  'cpu/convolution/shape.cc',
  'cpu/convolution/small_groups.cc',
  'cpu/convolution/winograd.cc',
  'cpu/cpu_device.cc',
  'cpu/cpu_stream.cc',
  'cpu/gemm/blocking.cc',
  'cpu/gemm/dots.cc',
  'cpu/gemm/gemm.cc',
  'cpu/gemm/packer.cc',
  'cpu/gemm/tiles.cc',
  'cpu/gemm/windows.cc',
  'cpu/host_memory.cc',
  'cpu/linker.cc',
  'cpu/microkernel_library.cc',
  'cpu/program.cc',
  'cpu/thread_pool.cc',
  'cpu/thunks/attention.cc',
  'cpu/thunks/convolution.cc',
  'cpu/thunks/grouped_matmul.cc',
  'cpu/thunks/matmul.cc',
  'cpu/thunks/routine.cc',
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
  'workspaces.cc',
  with_cuda ? runtime_cuda : runtime_without_cuda,
  link_with: cudnn_libs,
  dependencies: [executable_dep, llvm, sleef, cuda_headers, dependency('dl')],
  kwargs: layer,
)

runtime_dep = declare_dependency(link_with: runtime_lib, dependencies: executable_dep)
