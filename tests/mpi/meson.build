if not mpi_dep.found()
  subdir_done()
endif

mpi_runner_dep = declare_dependency(
  include_directories: include_directories('runner'),
  dependencies: [test_base_dep, mpi_dep],
)
mpi_runner = static_library(
  'mpi-runner',
  files('ranks.c', 'runner/main.c', '../support/check.c', '../support/fixtures.c'),
  dependencies: mpi_runner_dep,
)

mpi_tests = executable(
  'tests',
  files(
    'batches.c',
    'checkpoints.c',
    'collectives.c',
    'costs.c',
    'failures.c',
    'messages.c',
    'refusals.c',
    'scripts.c',
  ),
  link_with: mpi_runner,
  dependencies: [mpi_runner_dep, adtape_mpi_dep],
)

mpi_env = {
  'LSAN_OPTIONS': 'suppressions=' + meson.current_source_dir() / 'lsan.supp',
  'XDG_CACHE_HOME': meson.current_build_dir(),
}

# With 3, the trees are not full.
foreach ranks : ['1', '2', '3', '4']
  test(
    'mpi -n ' + ranks,
    mpi_launch,
    args: [ranks, mpi_tests, '!(*_on_cuda)'],
    env: mpi_env,
    suite: ['mpi', 'host'],
    is_parallel: false,
    timeout: 300,
  )
endforeach

test(
  'mpi on cuda',
  mpi_launch,
  args: ['2', mpi_tests, '*_on_cuda'],
  env: mpi_env,
  suite: ['mpi', 'cuda'],
  timeout: 600,
)

test(
  'mpi out of memory',
  mpi_launch,
  args: [
    '4',
    executable(
      'out_of_memory',
      files('out_of_memory.c', '../base/faulty_memory.c'),
      objects: adtape_mpi.extract_all_objects(recursive: false),
      link_args: wrapped,
      link_with: mpi_runner,
      dependencies: [mpi_runner_dep, adtape_internal_dep],
    ),
    '*',
  ],
  env: mpi_env,
  suite: ['mpi', 'host'],
  is_parallel: false,
  timeout: 300,
)

# Sanitizers unload nothing.
if not test_sanitized and get_option('default_library') != 'static'
  test(
    'unloading the mpi library',
    executable('unloading', 'unloading.c', dependencies: test_base_dep),
    args: adtape_mpi,
    suite: ['mpi', 'host'],
  )
endif
