project(
  'adtape',
  'c',
  version: '0.1.0',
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
private_include = include_directories('src', '.')

# Every executor must round alike, so nothing is fused unless the source says so.
library_args = [
  '-D_GNU_SOURCE',
  '-DAD_VERSION="@0@"'.format(meson.project_version()),
  '-ffp-contract=off',
  '-fno-math-errno',
]
library_dependencies = [
  cc.find_library('m'),
  dependency('dl'),
  dependency('threads'),
  dependency('openmp'),
  dependency('libxxhash').partial_dependency(compile_args: true),
]
cc.has_header('Random123/philox.h', required: true)
sources = []
objects = []

subdir('include')
subdir('gpu')
subdir('src')
subdir('src/mpi')
subdir('cmake')

# The C++ headers need no build. These are for what we ship to try them, with Debian's Kokkos.
has_cpp = not meson.is_subproject() and add_languages('cpp', native: false, required: false)
kokkos_dep = dependency('', required: false)
kokkos_args = ['-isystem', '/usr/include/trilinos']
if has_cpp
  kokkos_library = meson.get_compiler('cpp').find_library('trilinos_kokkoscore', required: false)
  if kokkos_library.found()
    kokkos_dep = declare_dependency(compile_args: kokkos_args, dependencies: kokkos_library)
  endif
endif

# What we ship to try the library is not built for a project that only uses it.
foreach part : ['tests', 'examples', 'benchmarks']
  if get_option(part).disable_auto_if(meson.is_subproject()).allowed()
    subdir(part)
  endif
endforeach
