if has_cpp
  test(
    'c++',
    executable(
      'cpp',
      ['complex.cpp', 'control.cpp', 'real.cpp'],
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

  # These take minutes to compile, so a build has them for one version: clang's for Eigen 5, and
  # gcc's for 3.4. A sanitizer would multiply that time, and Eigen's assertions check their indices.
  long_sources = ['eigen_factors.cpp', 'eigen_sparse.cpp', 'eigen_spectra.cpp']
  is_clang = meson.get_compiler('cpp').get_id() == 'clang'
  thorough = is_clang and 'eigen-5' in eigens ? 'eigen-5' : 'eigen'
  foreach name, eigen : eigens
    is_thorough = name == thorough and get_option('b_sanitize') == 'none'
    if eigen.found()
      test(
        name,
        executable(
          name,
          ['eigen.cpp'] + (is_thorough ? long_sources : []),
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
