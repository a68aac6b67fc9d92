# The headers are found relative to the package, so an installed tree can be moved.
cmake_to_prefix = '../..'
foreach folder : get_option('libdir').split('/')
  cmake_to_prefix = cmake_to_prefix / '..'
endforeach
if get_option('libdir').startswith('/')
  cmake_to_prefix = get_option('prefix')
endif

foreach name : ['adtapeConfig.cmake', 'adtapeConfigVersion.cmake']
  configure_file(
    input: name + '.in',
    output: name,
    configuration: {
      'VERSION': meson.project_version(),
      'NEEDS_RUN_PATH': needs_run_path.to_string('TRUE', 'FALSE'),
      'INCLUDEDIR': cmake_to_prefix / get_option('includedir'),
    },
    format: 'cmake@',
    install_dir: get_option('libdir') / 'cmake' / 'adtape',
  )
endforeach
