criterion_dep = dependency(
  'criterion',
  default_options: ['tests=false', 'samples=false', 'i18n=disabled', 'werror=false'],
)

# Supplies main. It does not choose which build of the library is linked.
test_support_dep = declare_dependency(
  link_with: static_library(
    'test-support',
    files('check.c', 'edges.c', 'fixtures.c', 'main.c', 'worked.c'),
    files('../../benchmarks/workloads/batch.c'),
    dependencies: [test_base_dep, criterion_dep],
  ),
  dependencies: [test_base_dep, criterion_dep],
)

with_instruction_set = executable('with_instruction_set', 'with_instruction_set.c', dependencies: test_base_dep)
