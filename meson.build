project(
  'adtape',
  'c',
  version: '0.0.1',
  license: 'MIT',
  meson_version: '>=1.0.1',
  default_options: [
    'c_std=c11',
    'buildtype=release',
    'warning_level=2',
    'default_library=both',
  ],
)

cc = meson.get_compiler('c')
public_include = include_directories('include')

subdir('include')
subdir('gpu')
subdir('src')

# What we ship to try the library is not built for a project that only uses it.
foreach part : ['tests', 'examples', 'benchmarks']
  if get_option(part).disable_auto_if(meson.is_subproject()).allowed()
    subdir(part)
  endif
endforeach
