if has_cpp
  test(
    'c++',
    executable(
      'cpp',
      ['complex.cpp', 'real.cpp'],
      dependencies: [test_base_dep, adtape_dep],
      override_options: ['cpp_std=c++17', 'optimization=1'],
    ),
    suite: 'host',
  )

  # Debian has Eigen 3.4. ./dev puts Eigen 5 beside the benchmarks' peers.
  eigens = {'eigen': dependency('eigen3', include_type: 'system', required: false)}
  eigen_5 = get_option('peer_prefix') / 'include' / 'eigen3'
  if get_option('peer_prefix') != '' and import('fs').is_dir(eigen_5)
    eigens += {'eigen-5': declare_dependency(compile_args: ['-isystem', eigen_5])}
  endif
  foreach name, eigen : eigens
    if eigen.found()
      test(
        name,
        executable(
          name,
          ['eigen.cpp', 'eigen_factors.cpp', 'eigen_sparse.cpp', 'eigen_spectra.cpp'],
          dependencies: [test_base_dep, adtape_dep, eigen],
          # Optimising Eigen, or describing it for a debugger, would take minutes.
          override_options: ['cpp_std=c++17', 'optimization=0', 'debug=false'],
        ),
        suite: 'host',
        timeout: 120,
      )
    endif
  endforeach
endif
