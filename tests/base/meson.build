test_sources += files('arena.c')

# The sanitizers replace malloc themselves, and cannot share a process with jemalloc.
if not test_sanitized
  test(
    'jemalloc',
    executable(
      'jemalloc',
      'arena.c',
      c_args: '-DWITH_JEMALLOC',
      dependencies: [test_support_dep, adtape_dep, dependency('jemalloc')],
    ),
    suite: 'host',
    timeout: 120,
  )
endif
