# Stand-ins for NVIDIA libraries, under their sonames. See docs/simulator.md.

# Lanes are computed as vectors, and a product and a sum are fused only where the PTX says so.
simulator_args = meson.get_compiler('cpp').get_supported_arguments(
  '-mavx2',
  '-mfma',
  '-ffp-contract=off',
  '-fno-math-errno',
  '-fno-semantic-interposition',
)

stand_in = {
  'include_directories': root,
  'implicit_include_directories': false,
  'dependencies': [cuda_headers, fmt, xxhash, threads],
  # The record of violations must outlive a dlclose.
  'link_args': ['-Wl,-z,nodelete', '-Wl,-Bsymbolic-functions'],
}

simulated_driver = shared_library(
  'cuda',
  'driver/api/contexts.cc',
  'driver/api/devices.cc',
  'driver/api/graphs.cc',
  'driver/api/kernels.cc',
  'driver/api/memory.cc',
  'driver/api/statuses.cc',
  'driver/api/streams.cc',
  'driver/archive.cc',
  'driver/control.cc',
  'driver/cubin.cc',
  'driver/driver.cc',
  'driver/ledger.cc',
  'driver/settings.cc',
  'driver/timeline.cc',
  'memory/address_space.cc',
  'memory/footprint.cc',
  'ptx/decoder.cc',
  'ptx/executor.cc',
  'ptx/instructions/bits.cc',
  'ptx/instructions/collectives.cc',
  'ptx/instructions/comparisons.cc',
  'ptx/instructions/conversions.cc',
  'ptx/instructions/float_modifiers.cc',
  'ptx/instructions/floats.cc',
  'ptx/instructions/integers.cc',
  'ptx/instructions/memory.cc',
  'ptx/kernel_builder.cc',
  'ptx/lexer.cc',
  'ptx/operation.cc',
  'ptx/parser.cc',
  'ptx/race_detector.cc',
  'ptx/shadow_memory.cc',
  'ptx/warp.cc',
  'ptx/warp_access.cc',
  cpp_args: simulator_args,
  soversion: '1',
  kwargs: stand_in,
)

simulated_cublas = shared_library(
  'cublasLt',
  'cublas/algorithm.cc',
  'cublas/api.cc',
  'cublas/descriptors.cc',
  'cublas/matmul.cc',
  cpp_args: simulator_args,
  link_with: simulated_driver,
  soversion: '13',
  kwargs: stand_in,
)

simulated_jitlink = shared_library(
  'nvJitLink',
  'jitlink/forwarding.cc',
  cpp_args: '-DREAL_NVJITLINK="@0@"'.format(cuda_root / 'lib64/libnvJitLink.so.13'),
  link_with: simulated_driver,
  soversion: '13',
  kwargs: stand_in,
)

# As scripts/with-simulated-gpu does: a toolkit on the caller's path must not come first.
simulator_environment = {
  'LD_LIBRARY_PATH': meson.current_build_dir(),
  'TARRY_CUDA_LIBRARY_DIR': meson.current_build_dir(),
  'SIMULATED_GPU_PTX_DIR': meson.current_build_dir() / 'filed_ptx',
}
simulator_libs = [simulated_driver, simulated_cublas, simulated_jitlink]
foreach name, version : {'cublas': '13', 'cufft': '12', 'cusolver': '12'}
  simulator_libs += shared_library(
    name,
    'routines' / name + '.cc',
    link_with: simulated_driver,
    soversion: version,
    override_options: 'optimization=1',
    kwargs: stand_in + {'dependencies': stand_in['dependencies'] + dependency('lapacke')},
  )
endforeach

# It is built on NCCL's own header, which the toolkit does not bring.
if cpp.has_header('nccl.h', dependencies: cuda_headers)
  simulator_libs += shared_library(
    'nccl',
    'nccl/api.cc',
    'nccl/collective.cc',
    'nccl/exchange.cc',
    link_with: simulated_driver,
    soversion: '2',
    kwargs: stand_in,
  )
endif
if with_cudnn
  simulated_cudnn = shared_library(
    'cudnn',
    'cudnn/api.cc',
    'cudnn/arrays.cc',
    'cudnn/descriptor.cc',
    'cudnn/execution.cc',
    'cudnn/operation_graph.cc',
    cpp_args: simulator_args + cudnn_includes,
    link_with: simulated_driver,
    soversion: '9',
    kwargs: stand_in,
  )
  simulator_libs += simulated_cudnn
endif
simulator_dep = declare_dependency(link_with: simulated_driver, include_directories: root)

libdevice_ptx = custom_target(
  input: 'suite/libdevice_kernels.cu',
  output: 'libdevice_kernels.ptx',
  command: [
    find_program('clang++-22'),
    ['-S', '-O2', '--cuda-device-only', '--cuda-gpu-arch=sm_80', '--cuda-feature=+ptx80'],
    ['-nocudainc', '-nocudalib', '-Wno-unknown-cuda-version'],
    ['-Xclang', '-mlink-builtin-bitcode', '-Xclang', libdevice],
    ['-o', '@OUTPUT@', '@INPUT@'],
  ],
  build_by_default: true,
)

test(
  'simulator',
  executable(
    'simulator_test',
    'suite/control_test.cc',
    'suite/cublas_test.cc',
    'suite/driver_test.cc',
    'suite/execution_test.cc',
    'suite/gpu_fixture.cc',
    'suite/graph_test.cc',
    'suite/instruction_test.cc',
    'suite/kernel_fault_test.cc',
    'suite/libdevice_test.cc',
    'suite/stream_test.cc',
    cpp_args: '-DLIBDEVICE_PTX="@0@"'.format(libdevice_ptx.full_path()),
    include_directories: root,
    implicit_include_directories: false,
    dependencies: [cuda_headers, fmt, gtest, threads],
    link_with: simulator_libs,
    override_options: 'optimization=0',
  ),
  protocol: 'gtest',
  args: '--gtest_brief=1',
  timeout: 300,
  depends: libdevice_ptx,
  env: simulator_environment,
)
