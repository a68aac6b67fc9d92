if has_cpp
  eigen = dependency('eigen3', include_type: 'system', required: false)
  test(
    'c++',
    executable(
      'cpp',
      ['complex.cpp', 'real.cpp'] + (eigen.found() ? ['eigen.cpp'] : []),
      dependencies: [test_base_dep, adtape_dep, eigen],
      override_options: ['cpp_std=c++17', 'optimization=1'],
    ),
    suite: 'host',
  )
endif
