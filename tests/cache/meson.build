cache_worker = executable('worker', 'worker.cc', dependencies: tarry_dep)
faulty_writes = shared_module('faulty_writes', 'faulty_writes.cc')
cache_helpers = [cache_worker, faulty_writes, tarry_command]

cache_tests = executable(
  'cache_tests',
  'changing_shapes_test.cc',
  'command_test.cc',
  'disk_test.cc',
  'explain_test.cc',
  'processes_test.cc',
  cpp_args: [
    '-DTARRY_COMMAND="@0@"'.format(tarry_command.full_path()),
    '-DWORKER="@0@"'.format(cache_worker.full_path()),
    '-DFAULTY_WRITES="@0@"'.format(faulty_writes.full_path()),
    '-DSTORED="@0@"'.format(meson.project_source_root() / 'tests/stored'),
    '-DWITH_CUDA=@0@'.format(with_cuda.to_string()),
  ],
  dependencies: [internal_dep, gtest],
  kwargs: suite,
)

test(
  'cache',
  cache_tests,
  depends: cache_helpers,
  kwargs: on_cpu + {'args': ['--gtest_brief=1', '--gtest_filter=-*.ACpuWarmsTheCacheOfAGpu']},
)
