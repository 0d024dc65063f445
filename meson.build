project(
  'tarry',
  'cpp',
  version: '0.1.0',
  license: 'Apache-2.0',
  meson_version: '>= 1.0',
  default_options: [
    'cpp_std=c++20',
    'buildtype=custom',
    'optimization=2',
    'debug=false',
    # The assertions in the headers of LLVM, PyTorch and protobuf are for the sanitizers' builds.
    'b_ndebug=true',
    'warning_level=2',
    # On a Debian without dpkg-dev, Meson would choose lib64, where pkg-config and CMake do not look.
    'libdir=lib',
  ],
)

cpp = meson.get_compiler('cpp')
public = include_directories('include')
root = [include_directories('.'), public]

add_project_arguments(
  cpp.get_supported_arguments(
    '-ffunction-sections',
    '-fdata-sections',
    '-fvisibility-inlines-hidden',
    '-Wno-missing-field-initializers',
    '-Wno-unused-parameter',
  ),
  language: 'cpp',
)
# Newer Mesons, such as pip brings, turn these on. Without them, a wheel is the code that is tested.
if meson.version().version_compare('>= 1.4')
  add_project_arguments('-U_GLIBCXX_ASSERTIONS', language: 'cpp')
endif
if get_option('b_sanitize') != 'none'
  # UBSan would read the bytes before a kernel, to learn its type.
  add_project_arguments('-gline-tables-only', '-fno-sanitize=function', language: 'cpp')
endif
add_project_link_arguments('-fuse-ld=lld', '-Wl,--gc-sections', language: 'cpp')

# What every layer's static library is built with. Each shared library's version script says what it exports.
layer = {
  'include_directories': root,
  'implicit_include_directories': false,
  'gnu_symbol_visibility': 'default',
  'pic': true,
}

cli11 = dependency('CLI11')
fmt = dependency('fmt')
json = dependency('nlohmann_json')
protobuf = dependency('protobuf')
sleef = dependency('sleef')
threads = dependency('threads')
xxhash = dependency('libxxhash')

protoc_command = [
  find_program('protoc'),
  '--proto_path=@SOURCE_ROOT@',
  '--cpp_out=@BUILD_ROOT@',
  '@INPUT@',
]

subdir('toolchain')

subdir('graph')
subdir('support')
subdir('executable')
subdir('inspection')
subdir('mlir_dialect')
subdir('alias_analysis')
subdir('runtime')
subdir('lowering')
subdir('engine')
subdir('lazy')

libtarry = shared_library(
  'tarry',
  link_whole: [lazy_lib, engine_lib, graph_lib],
  dependencies: [lowering_dep, runtime_dep, inspection_dep],
  link_args: [
    '-Wl,--version-script=' + meson.current_source_dir() / 'libtarry.map',
    '-Wl,-Bsymbolic-functions',
  ],
  link_depends: 'libtarry.map',
  build_rpath: '$ORIGIN',
  install: true,
  install_rpath: '$ORIGIN',
)

# libtarry.so loads this from its own folder when it first makes a group of several processes.
shared_library(
  'tarry_mpi',
  'runtime/collectives/mpi_plugin.cc',
  cpp_args: '-DOMPI_SKIP_MPICXX',
  include_directories: root,
  dependencies: [fmt, dependency('ompi-c', required: get_option('mpi'), include_type: 'system', disabler: true)],
  gnu_symbol_visibility: 'hidden',
  install: true,
)

# Tarry as its users see it: the shared library and the public headers alone.
tarry_dep = declare_dependency(link_with: libtarry, include_directories: public)
install_subdir('include/tarry', install_dir: get_option('includedir'), install_tag: 'devel')

subdir('packaging')

# It is defined here so that it is built as build/tarry.
tarry_command = executable(
  'tarry',
  'tools/command.cc',
  'tools/tarry.cc',
  dependencies: [tarry_dep, cli11, fmt, json],
  implicit_include_directories: false,
  install: true,
  install_rpath: '$ORIGIN/..' / get_option('libdir'),
)

if get_option('python') != ''
  subdir('python')
endif
if get_option('development')
  subdir('tools')
  subdir('examples')
  subdir('benchmarks')
  subdir('tests')
endif
