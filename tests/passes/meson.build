test(
  'passes',
  find_program(llvm_bin / 'lit'),
  args: [
    '--verbose',
    '--path=' + llvm_bin,
    '--param=scratch=' + meson.current_build_dir(),
    '--param=cuda=' + with_cuda.to_string(),
    '--param=tools=' + import('fs').parent(tarry_opt.full_path()),
    meson.current_source_dir(),
  ],
  depends: tarry_opt,
  timeout: 120,
)
