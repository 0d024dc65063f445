endurance_tests = executable(
  'endurance_tests',
  'endurance_test.cc',
  'faults_test.cc',
  dependencies: [internal_dep, gtest],
  kwargs: suite,
)
test('endurance', endurance_tests, kwargs: on_cpu)
