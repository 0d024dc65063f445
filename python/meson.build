# Under meson-python, "python" is the interpreter that is building the package.
python = import('python').find_installation(get_option('python'), pure: false)
torch_facts = run_command(python, 'find_torch.py', check: true).stdout().split('\n')
torch_root = torch_facts[0]

torch_libraries = []
foreach name : ['c10', 'torch_cpu', 'torch_python']
  torch_libraries += torch_root / 'lib' / 'lib@0@.so'.format(name)
endforeach
torch = declare_dependency(
  # Last on the path, because PyTorch ships headers of another fmt.
  compile_args: ['-idirafter' + torch_root / 'include', '-idirafter' + torch_root / 'include/torch/csrc/api/include'],
  link_args: torch_libraries,
)

# These know nothing of PyTorch's headers.
lowerings_lib = static_library(
  'lowerings',
  'lowerings/activations.cc',
  'lowerings/ctc.cc',
  'lowerings/elementwise.cc',
  'lowerings/indexing.cc',
  'lowerings/losses.cc',
  'lowerings/normalization.cc',
  'lowerings/optimizers.cc',
  'lowerings/matmul.cc',
  'lowerings/recurrent.cc',
  'lowerings/reductions.cc',
  'lowerings/sampling.cc',
  'lowerings/windows.cc',
  cpp_pch: 'lowerings/pch/lowerings.h',
  dependencies: internal_dep,
  kwargs: layer,
)

# All that depends on no version of PyTorch, which a wheel therefore holds once.
core = shared_library(
  'tarry_core',
  '../tools/command.cc',
  include_directories: root,
  implicit_include_directories: false,
  link_whole: [lowerings_lib, lazy_lib, engine_lib, runtime_lib, inspection_lib, executable_lib, support_lib, graph_lib],
  dependencies: [internal_dep, cli11, json],
  link_args: ['-Wl,--version-script=' + meson.current_source_dir() / 'core.map', '-Wl,-Bsymbolic-functions'],
  link_depends: 'core.map',
  install: true,
  install_dir: python.get_install_dir() / 'tarry',
  install_tag: 'python-runtime',
)

python.extension_module(
  '_bridge',
  'bridge/adam.cc',
  'bridge/arguments.cc',
  'bridge/autocast.cc',
  'bridge/collective_waits.cc',
  'bridge/complex.cc',
  'bridge/device.cc',
  'bridge/drafts.cc',
  'bridge/eager_checks.cc',
  'bridge/failures.cc',
  'bridge/generator.cc',
  'bridge/gloo_transport.cc',
  'bridge/interpreter.cc',
  'bridge/journal.cc',
  'bridge/leaves.cc',
  'bridge/linear.cc',
  'bridge/lowered_kernel.cc',
  'bridge/memory_ops.cc',
  'bridge/module.cc',
  'bridge/op_lines.cc',
  'bridge/other_accelerator.cc',
  'bridge/nested_tensors.cc',
  'bridge/pinned_memory.cc',
  'bridge/process_group.cc',
  'bridge/recurrence.cc',
  'bridge/register_lowerings.cc',
  'bridge/replay.cc',
  'bridge/restriding.cc',
  'bridge/routines.cc',
  'bridge/small_solves.cc',
  'bridge/storage.cc',
  'bridge/stride_rules.cc',
  'bridge/transactions.cc',
  'bridge/transfers.cc',
  'bridge/unboxed.cc',
  cpp_pch: 'bridge/pch/bridge.h',
  include_directories: root,
  implicit_include_directories: false,
  link_with: core,
  gnu_symbol_visibility: 'default',
  link_args: ['-Wl,--exclude-libs=ALL', '-Wl,-Bsymbolic-functions'],
  dependencies: [
    # This finds the core. A build by pip would leave `install_rpath` out.
    declare_dependency(link_args: '-Wl,-rpath,$ORIGIN/../..'),
    internal_dep.partial_dependency(compile_args: true, includes: true, sources: true),
    [fmt, json, llvm, protobuf, torch, python.dependency()],
  ],
  install: true,
  subdir: 'tarry/_bridges' / torch_facts[1].split('+')[0],
  install_tag: 'python-runtime',
)

install_subdir(
  'tarry',
  install_dir: python.get_install_dir(),
  exclude_directories: '__pycache__',
  install_tag: 'python-runtime',
)
