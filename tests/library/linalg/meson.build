if get_option('blas').length() > 0
  test_sources += files(
    'factors.c',
    'fixed_point.c',
    'matmul.c',
    'operator.c',
    'oracle.c',
    'sequences.c',
    'threads.c',
    'units.c',
  )
  test(
    'linear algebra out of memory',
    executable(
      'out_of_memory',
      files('out_of_memory.c', '../../base/faulty_memory.c'),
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
    files('without_blas.c', '../../tape/rules/large_implicit.c', '../../../src/base/dense/host_blas.c'),
    c_args: ['-UAD_BLAS_FILES', '-DAD_BLAS_FILES='],
    dependencies: [test_support_dep, adtape_internal_dep],
  ),
  suite: 'host',
)

mock_libraries = []
foreach name, arguments : {
  'named32': ['-DINTEGER=int32_t'],
  'named64': [],
  'other64': [],
  'other64_without_lapack': ['-DWITHOUT_LAPACK'],
}
  mock_libraries += shared_module(
    name,
    files('mock_blas.c'),
    # Inlining would keep the dynamic linker from binding LAPACK's calls of BLAS.
    c_args: arguments + ['-fno-inline', '-fsemantic-interposition', '-Wno-missing-prototypes'],
    link_args: name.startswith('named') ? ['-Wl,-soname,libmock-blas.so'] : [],
    dependencies: cc.find_library('m'),
  )
endforeach
test(
  'BLAS with 64-bit integers',
  executable(
    'integer_sizes',
    files('integer_sizes.c', '../../../src/base/dense/host_blas.c'),
    c_args: [
      '-UAD_BLAS_FILES',
      '-DAD_BLAS_FILES="libmock-blas.so",',
      '-DMOCK_FOLDER="@0@"'.format(meson.current_build_dir()),
    ],
    dependencies: [test_support_dep, adtape_internal_dep],
  ),
  depends: mock_libraries,
  suite: 'host',
)
