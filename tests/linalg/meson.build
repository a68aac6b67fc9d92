if get_option('blas').length() > 0
  test_sources += files(
    'factors.c',
    'fixed_point.c',
    'matmul.c',
    'operator.c',
    'oracle.c',
    'sequences.c',
    'threads.c',
  )
  test(
    'linear algebra out of memory',
    executable(
      'out_of_memory',
      files('out_of_memory.c', '../base/faulty_memory.c'),
      link_args: wrapped,
      dependencies: [test_support_dep, adtape_internal_dep],
    ),
    suite: 'host',
    timeout: 120,
  )
endif

# The program's own copy of the host backend keeps the archive's from being linked.
test(
  'without BLAS',
  executable(
    'without_blas',
    files('without_blas.c', '../../src/linalg/host.c'),
    c_args: ['-UAD_BLAS_FILES', '-DAD_BLAS_FILES='],
    dependencies: [test_support_dep, adtape_internal_dep],
  ),
  suite: 'host',
)
