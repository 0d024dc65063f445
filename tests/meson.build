gtest = [dependency('gmock'), dependency('gtest_main')]

# Unoptimised, tests build in half the time, and they spend their own inside the library.
suite = {'include_directories': root, 'override_options': ['optimization=0']}

oracle_lib = static_library(
  'oracle',
  'kernels/captured_step.cc',
  'kernels/cases.cc',
  'oracle/arithmetic.cc',
  'oracle/eager.cc',
  'oracle/estimates.cc',
  'oracle/exact_convolution.cc',
  'oracle/interpreter.cc',
  'oracle/layers.cc',
  'programs/twins.cc',
  dependencies: internal_dep,
)

simulated_amx = static_library('simulated_amx', 'unit/simulated_amx.cc', include_directories: root)

unit_tests = executable(
  'unit_tests',
  'unit/agreement_test.cc',
  'unit/allocator_test.cc',
  'unit/arena_test.cc',
  'unit/attention_test.cc',
  'unit/background_test.cc',
  'unit/caches_test.cc',
  'unit/convolver_test.cc',
  'unit/device_test.cc',
  'unit/engine_test.cc',
  'unit/executor_test.cc',
  'unit/gemm_test.cc',
  'unit/graph_proto_test.cc',
  'unit/layout_test.cc',
  'unit/oracle_test.cc',
  'unit/remat_test.cc',
  'unit/replace_file_test.cc',
  'unit/settings_test.cc',
  'unit/thread_pool_test.cc',
  'unit/workspaces_test.cc',
  link_with: oracle_lib,
  link_whole: simulated_amx,
  link_args: '-Wl,--export-dynamic-symbol=__truncsfbf2',
  dependencies: [internal_dep, llvm, gtest],
  # These compute their own expected matmuls and convolutions.
  kwargs: suite + {'override_options': ['optimization=1']},
)

# These run on whichever device TARRY_DEVICE names.
device_tests = executable(
  'device_tests',
  'kernels/convolution_test.cc',
  'kernels/general_test.cc',
  'kernels/oracle_test.cc',
  'kernels/ordering_test.cc',
  'kernels/sections_test.cc',
  'oracle/estimates_test.cc',
  'programs/exact_program.cc',
  'programs/expressions.cc',
  'programs/op_list.cc',
  'programs/player.cc',
  'programs/program.cc',
  'programs/programs_test.cc',
  'programs/slopes.cc',
  'programs/trial.cc',
  'programs/twin_ranks.cc',
  'scenarios/autograd_test.cc',
  'scenarios/donation_test.cc',
  'scenarios/formula_test.cc',
  'scenarios/identity_test.cc',
  'scenarios/known_values_test.cc',
  'scenarios/logits_test.cc',
  'scenarios/memory_limit_test.cc',
  'scenarios/memory_test.cc',
  'scenarios/modes_test.cc',
  'scenarios/streams_test.cc',
  'scenarios/transformer_test.cc',
  'scenarios/views_test.cc',
  link_with: oracle_lib,
  dependencies: [internal_dep, gtest],
  kwargs: suite,
)

example_path = '-DTRAIN_EXAMPLE="@0@"'.format(train_example.full_path())
example_tests = executable(
  'example_tests',
  'example/dataset_test.cc',
  'example/training_test.cc',
  cpp_args: example_path,
  dependencies: [dataset_dep, dependency('zlib'), json, gtest],
  kwargs: suite,
)

subdir('api')
api_tests = executable('api_tests', api_test_sources, dependencies: [tarry_dep, gtest], kwargs: suite)

op_tests = executable(
  'op_tests',
  'ops/samples.cc',
  'ops/table.cc',
  'ops/table_test.cc',
  cpp_args: '-DEXPECTED_RESULTS="@0@"'.format(meson.current_source_dir() / 'ops/expected.json'),
  link_with: oracle_lib,
  dependencies: [internal_dep, json, gtest],
  kwargs: suite,
)

on_cpu = {'protocol': 'gtest', 'args': '--gtest_brief=1', 'env': {'TARRY_DEVICE': 'cpu', 'TARRY_CACHE': 'off'}, 'timeout': 900}
test('unit', unit_tests, kwargs: on_cpu)
test('api', api_tests, kwargs: on_cpu)
test('ops', op_tests, kwargs: on_cpu)
test('device', device_tests, kwargs: on_cpu)
test('example', example_tests, depends: train_example, kwargs: on_cpu)
test(
  'packaging',
  find_program('packaging/install_test.sh'),
  args: [meson.project_source_root(), meson.project_build_root()],
  depends: libtarry,
  timeout: 300,
)

test('layers', find_program('python3'), args: files('layers.py'))
subdir('passes')
subdir('cache')
subdir('endurance')
subdir('distributed')
subdir('fuzzers')
subdir('sanitizers')
if with_cuda
  subdir('simulator')
  subdir('cuda')
  # Never linked: it shows that a build without the toolkit still compiles.
  static_library('without_cuda', runtime_without_cuda, lowering_without_cuda, dependencies: [dialect_dep, runtime_dep])
  static_library('without_cudnn', runtime_without_cudnn, dependencies: [runtime_dep, cuda_headers])
else
  test('cuda', find_program('sh'), args: ['-c', 'echo "Tarry was built without CUDA"; exit 77'])
endif
subdir('python')
