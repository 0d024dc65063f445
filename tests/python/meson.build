executable('copy_file', 'copy_file.cc', dependencies: tarry_dep)

if get_option('python') == ''
  test('python', find_program('sh'), args: ['-c', 'echo "The package is not built: run scripts/venv"; exit 77'])
  subdir_done()
endif

pytest = ['-m', 'pytest', '--quiet', '-p', 'no:cacheprovider', '--disable-warnings']
here = meson.current_source_dir()
logs = meson.project_build_root() / 'meson-logs'
# Suites run side by side, and eager PyTorch's idle threads would spin on the cores that others need.
patient = {'OMP_WAIT_POLICY': 'passive'}
# These start other processes. They are suites of their own so that they can run beside the rest.
apart = {
  'python-jobs': ['test_distributed.py', 'test_mpi.py', 'test_sharding.py'],
  'python-scripts': ['test_dry.py', 'test_manual.py', 'test_process.py', 'test_run.py'],
}
arguments = {}
rest = [here]
foreach name, names : apart
  paths = []
  foreach each : names
    paths += here / each
    rest += ['--ignore', here / each]
  endforeach
  arguments += {name: paths}
endforeach
foreach name, paths : {'python': rest} + arguments
  test(
    name,
    python,
    args: pytest + paths + ['--junit-xml', logs / name + '.xml'],
    env: on_cpu['env'] + patient + {'TARRY_BUILD_DIR': meson.project_build_root(), 'PTXAS': cuda_root / 'bin/ptxas'},
    priority: 2,
    timeout: 1800,
  )
endforeach
if with_cuda
  test(
    'cuda-python',
    python,
    args: pytest + [here / 'test_compile.py', here / 'test_errors.py', here / 'test_grouped_matmul.py', here / 'test_numbers.py', here / 'test_op_database.py', here / 'test_pinned_memory.py', here / 'test_pooling.py', here / 'test_recurrent.py', here / 'test_routines.py', here / 'test_scenarios.py', here / 'test_simulated_bfloat16.py', '-k', 'not long_chain and not no_backward', '--junit-xml', logs / 'cuda-python.xml'],
    env: on_gpu['env'] + patient,
    depends: simulator_libs,
    priority: 1,
    timeout: 1800,
  )
endif
