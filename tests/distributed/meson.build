# tests/python/test_mpi.py starts these under mpirun.
executable('ranks_tests', 'collectives_test.cc', 'data_parallel_test.cc', dependencies: [internal_dep, gtest], build_rpath: meson.project_build_root(), kwargs: suite)
executable('job', 'job.cc', link_with: libtarry, dependencies: fmt, kwargs: suite)
