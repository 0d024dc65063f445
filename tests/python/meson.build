executable('copy_file', 'copy_file.cc', dependencies: tarry_dep)

if get_option('python') == ''
  test('python', find_program('sh'), args: ['-c', 'echo "The package is not built: run scripts/venv"; exit 77'])
  subdir_done()
endif

pytest = ['-m', 'pytest', '--quiet', '-p', 'no:cacheprovider', '--disable-warnings']
here = meson.current_source_dir()
logs = meson.project_build_root() / 'meson-logs'
test(
  'python',
  python,
  args: pytest + [here, '--junit-xml', logs / 'python.xml'],
  env: on_cpu['env'] + ['TARRY_BUILD_DIR=' + meson.project_build_root(), 'PTXAS=' + (cuda_root / 'bin/ptxas')],
  timeout: 1800,
)
if with_cuda
  test(
    'cuda-python',
    python,
    args: pytest + [here / 'test_compile.py', here / 'test_errors.py', here / 'test_numbers.py', here / 'test_op_database.py', here / 'test_pinned_memory.py', here / 'test_routines.py', here / 'test_scenarios.py', here / 'test_simulated_bfloat16.py', '-k', 'not long_chain and not no_backward', '--junit-xml', logs / 'cuda-python.xml'],
    env: on_gpu['env'],
    depends: simulator_libs,
    timeout: 1800,
  )
endif
