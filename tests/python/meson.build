executable('copy_file', 'copy_file.cc', dependencies: tarry_dep)

test(
  'python',
  find_program('pytest.sh'),
  args: [meson.current_source_dir(), '--junit-xml', meson.project_build_root() / 'meson-logs/python.xml'],
  env: on_cpu['env'] + ['TARRY_BUILD=' + meson.project_build_root()],
  timeout: 1800,
)
