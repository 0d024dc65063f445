on_gpu = on_cpu + {
  'env': simulator_environment + {'TARRY_DEVICE': 'cuda', 'TARRY_CACHE': 'off'},
  'depends': simulator_libs + cache_helpers + [train_example],
}

# This one runs on a real GPU too.
gpu_tests = executable('gpu_tests', 'cudnn_test.cc', 'devices_test.cc', dependencies: [internal_dep, gtest], kwargs: suite)

driver_tests = executable(
  'driver_tests',
  'efficiency_test.cc',
  'estimate_test.cc',
  'every_call_test.cc',
  'example_test.cc',
  'failure_test.cc',
  'matmul_test.cc',
  'precision_test.cc',
  'replay_test.cc',
  'upload_test.cc',
  cpp_args: example_path,
  link_with: oracle_lib,
  dependencies: [workloads_dep, simulator_dep, cuda_headers, dependency('zlib'), gtest],
  kwargs: suite,
)

# Through libtarry.so alone, with no simulator. Its lines are looked up in its debug information.
dry_tests = executable(
  'dry_tests',
  'dry_test.cc',
  cpp_args: '-g1',
  dependencies: [tarry_dep, fmt, json, gtest],
  kwargs: suite,
)

without_nvidia = shared_module('without_nvidia', 'without_nvidia.cc')

assembly_tests = executable(
  'assembly_tests',
  'assembly_test.cc',
  cpp_args: '-DPTXAS="@0@"'.format(cuda_root / 'bin/ptxas'),
  dependencies: [workloads_dep, gtest],
  kwargs: suite,
)

library_tests = executable(
  'library_tests',
  'libraries_test.cc',
  'library_search_test.cc',
  dependencies: [runtime_dep, cuda_headers, gtest],
  kwargs: suite,
)

if with_cudnn
  cudnn_plan_tests = executable(
    'cudnn_plan_tests',
    'cudnn_plans_test.cc',
    link_with: simulated_cudnn,
    dependencies: [internal_dep, simulator_dep, cuda_headers, gtest],
    kwargs: suite,
  )
  deviceless_tests = executable(
    'deviceless_tests',
    'cudnn_deviceless_test.cc',
    dependencies: [runtime_dep, cuda_headers, gtest],
    kwargs: suite,
  )
  test('cuda-cudnn', cudnn_plan_tests, kwargs: on_gpu)
  test('cuda-deviceless', deviceless_tests, kwargs: on_cpu)
  # A GPU with no cuDNN expands every convolution and attention.
  test(
    'cuda-expansions',
    device_tests,
    kwargs: on_gpu + {
      'args': ['--gtest_brief=1', '--gtest_filter=*onvol*:*ttention*-CpuKernels.*'],
      'env': on_gpu['env'] + {'SIMULATED_GPU_CUDNN': '0'},
    },
  )
else
  test('cuda-cudnn', find_program('sh'), args: ['-c', 'echo "Tarry was built without cuDNN"; exit 77'])
endif

executable('traffic', 'traffic.cc', dependencies: [workloads_dep, simulator_dep])

# For scripts/gpu-bundle: all that runs on a real GPU, with one copy of the compiler.
bundled_objects = []
foreach tests : [api_tests, device_tests, gpu_tests]
  bundled_objects += tests.extract_all_objects(recursive: false)
endforeach
executable(
  'bundled_tests',
  '../ops/samples.cc',
  '../ops/table.cc',
  '../ops/table_test.cc',
  objects: bundled_objects,
  # The bundle has this file in the folder that the tests run in.
  cpp_args: '-DEXPECTED_RESULTS="expected.json"',
  link_with: oracle_lib,
  dependencies: [internal_dep, json, gtest],
  build_by_default: false,
  kwargs: suite,
)

test('cuda-api', api_tests, kwargs: on_gpu)
# On a GPU of one processor, a block takes several pieces even of a small kernel.
test(
  'cuda-device',
  device_tests,
  kwargs: on_gpu + {
    'args': ['--gtest_brief=1', '--gtest_filter=-CpuKernels.*'],
    'env': on_gpu['env'] + {'SIMULATED_GPU_SM_COUNT': '1'},
    'priority': 1,
  },
)
test('cuda-cache', cache_tests, kwargs: on_gpu)
test('cuda-ops', op_tests, kwargs: on_gpu)
test('cuda-gpu', gpu_tests, kwargs: on_gpu)
test('cuda-driver', driver_tests, kwargs: on_gpu)
test('cuda-dry', dry_tests, kwargs: on_cpu)
test(
  'cuda-dry-bare',
  dry_tests,
  depends: without_nvidia,
  kwargs: on_cpu + {'env': on_cpu['env'] + {'LD_PRELOAD': without_nvidia.full_path()}},
)
test('cuda-libraries', library_tests, kwargs: on_cpu)
test('cuda-assembly', assembly_tests, kwargs: on_cpu)
