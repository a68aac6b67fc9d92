test_sources += files('bad_input.c', 'cases.c', 'in_parallel_loops.c', 'recording.c', 'tables.c')

test(
  'control out of memory',
  executable(
    'out_of_memory',
    files('out_of_memory.c', '../../base/faulty_memory.c'),
    link_args: wrapped,
    dependencies: [test_support_dep, adtape_internal_dep],
  ),
  suite: 'host',
  timeout: 120,
)
