# LLVM and MLIR, as static archives. libtarry.so hides them, so that a process may hold another LLVM.

llvm_config = find_program('llvm-config-22', 'llvm-config', version: ['>= 22', '< 23'])
llvm_bin = run_command(llvm_config, '--bindir', check: true).stdout().strip()
llvm_include = run_command(llvm_config, '--includedir', check: true).stdout().strip()
llvm_lib = run_command(llvm_config, '--libdir', check: true).stdout().strip()

llvm_archives = run_command(
  llvm_config,
  ['--link-static', '--libfiles', 'native', 'nvptx', 'linker', 'orcjit', 'passes'],
  check: true,
).stdout().split()

llvm = declare_dependency(
  compile_args: ['-isystem' + llvm_include],
  link_args: llvm_archives,
  dependencies: [dependency('zlib'), dependency('libzstd'), threads],
)

# lld takes from these only what is used, in any order.
mlir_archives = run_command(
  find_program('find'),
  [llvm_lib + '/', '-maxdepth', '1', '-name', 'libMLIR*.a'],
  check: true,
).stdout().split()
if mlir_archives.length() == 0
  error('MLIR\'s static libraries are not in ' + llvm_lib)
endif

mlir = declare_dependency(link_args: mlir_archives, dependencies: llvm)

llvm_version = run_command(llvm_config, '--version', check: true).stdout().strip()

mlir_tblgen = [
  find_program(llvm_bin / 'mlir-tblgen'),
  ['-I', llvm_include],
  ['-I', meson.project_source_root()],
  ['-d', '@DEPFILE@'],
  ['-o', '@OUTPUT@'],
  '@INPUT@',
]

build_id_script = find_program('build-id')

# The CUDA Toolkit gives headers and libdevice. Its libraries are loaded at run time, never linked.
cuda_root = get_option('toolkit')
libdevice = cuda_root / 'nvvm/libdevice/libdevice.10.bc'
cuda_include = '-isystem' + cuda_root / 'include'
has_toolkit = (
  import('fs').is_file(libdevice)
  and cpp.has_header('cublasLt.h', args: cuda_include)
  and cpp.has_header_symbol('nvJitLink.h', '__nvJitLinkCreate_13_0', args: cuda_include)
)
with_cuda = get_option('cuda').require(
  has_toolkit,
  error_message: 'the CUDA Toolkit 13 is not in ' + cuda_root,
).allowed()

if with_cuda
  cuda_headers = declare_dependency(
    compile_args: [
      cuda_include,
      '-DTARRY_CUDA_LIBRARIES="@0@"'.format(cuda_root / 'lib64'),
      '-DTARRY_LIBDEVICE="@0@"'.format(libdevice),
    ],
  )
  summary('Devices', 'the CPU and CUDA')
else
  cuda_headers = declare_dependency()
  reason = has_toolkit ? 'CUDA is turned off' : 'the CUDA Toolkit 13 is not in ' + cuda_root
  summary('Devices', 'the CPU only, because ' + reason)
endif

# cuDNN is loaded at run time too. Its own headers are the toolkit's, the system's or pip's.
cudnn = get_option('cudnn').require(with_cuda, error_message: 'it needs the back end for CUDA')
cudnn_includes = []
if cudnn.allowed()
  header_python = import('python').find_installation(get_option('python') != '' ? get_option('python') : 'python3')
  found_headers = run_command(header_python, 'find_cudnn.py', check: false)
  cudnn = cudnn.require(
    found_headers.returncode() == 0,
    error_message: 'pip could not fetch its front end: ' + found_headers.stderr(),
  )
endif
if cudnn.allowed()
  foreach folder : found_headers.stdout().strip().split('\n')
    cudnn_includes += '-idirafter' + folder
  endforeach
  cudnn = cudnn.require(
    cpp.has_header_symbol('cudnn.h', 'CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR', args: [cuda_include, cudnn_includes]),
    error_message: 'the headers of cuDNN 9.19 or later were not found',
  )
endif
with_cudnn = cudnn.allowed()
cudnn_headers = declare_dependency(compile_args: cudnn_includes, dependencies: cuda_headers)
if with_cuda
  summary('cuDNN', with_cudnn, bool_yn: true)
endif
