test_sources += files('forward.c', 'nesting.c', 'operations.c', 'scenario.c')
if get_option('blas').length() > 0
  test_sources += files('linalg.c')
  test(
    'tangents out of memory',
    executable(
      'out_of_memory',
      files('out_of_memory.c', '../../base/faulty_memory.c'),
      link_args: wrapped,
      dependencies: [test_support_dep, adtape_internal_dep],
    ),
    suite: 'host',
    timeout: 300,
  )
endif
