# How other builds find Tarry.

library_folder = get_option('libdir')
header_folder = get_option('includedir')

# The run-time path lets a program start without LD_LIBRARY_PATH, from any prefix or from build/.
import('pkgconfig').generate(
  name: 'tarry',
  description: 'A lazy-tensor compiler for training loops',
  libraries: ['-L${library}', '-Wl,-rpath,${library}', '-ltarry'],
  extra_cflags: '-I${headers}',
  variables: {'library': '${prefix}' / library_folder, 'headers': '${prefix}' / header_folder},
  uninstalled_variables: {'library': '${prefix}', 'headers': '${srcdir}/include'},
)

import('cmake').configure_package_config_file(
  name: 'tarry',
  input: 'tarryConfig.cmake.in',
  configuration: {
    'LIBRARY': '${PACKAGE_PREFIX_DIR}' / library_folder / 'libtarry.so',
    'HEADERS': '${PACKAGE_PREFIX_DIR}' / header_folder,
  },
)

# Meson can write this file, but only with CMake installed, which building Tarry must not need.
configure_file(
  input: 'tarryConfigVersion.cmake.in',
  output: '@BASENAME@',
  configuration: {'VERSION': meson.project_version()},
  install_dir: library_folder / 'cmake/tarry',
  install_tag: 'devel',
)

install_data('../LICENSE', install_dir: get_option('datadir') / 'doc/tarry', install_tag: 'runtime')
