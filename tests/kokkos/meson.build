if kokkos_dep.found()
  kokkos_tests = executable(
    'kokkos',
    [
      'captures.cpp',
      'control.cpp',
      'integers.cpp',
      'loops.cpp',
      'main.cpp',
      'plain.cpp',
      'tangents.cpp',
      'views.cpp',
    ],
    dependencies: [test_base_dep, adtape_dep, kokkos_dep, dependency('jansson')],
    # Only Kokkos's templates would be optimised, and that takes minutes.
    override_options: ['cpp_std=c++17', 'optimization=0'],
  )
  test('kokkos', kokkos_tests, suite: 'host', workdir: test_root, timeout: 300)
  # These need a process in which no other test has started threads.
  test('kokkos on one thread', kokkos_tests, args: 'on_one_thread', suite: 'host')
  test(
    'kokkos refusals',
    find_program('refused.sh'),
    args: meson.get_compiler('cpp').cmd_array() + kokkos_args,
    suite: 'host',
    workdir: test_root,
    timeout: 300,
  )
endif
