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
    # Without dpkg-dev, Meson would choose lib64, where Debian's loader does not look.
    'libdir=lib',
  ],
)

# Our promise is to source code, so before 1.0 each minor version may change the binary interface.
version_parts = meson.project_version().split('.')
soversion = version_parts[0] == '0' ? '0.' + version_parts[1] : version_parts[0]

cc = meson.get_compiler('c')
public_include = include_directories('include')
private_include = include_directories('src', '.')

# Every executor must round alike and keep NaN, so nothing is fused or reordered unless the source
# says so. These flags follow CFLAGS and those of a parent project, and so undo them. With the first
# two in the other order, clang would warn. The optional ones undo what -fno-fast-math leaves.
ieee_args = ['-ffp-contract=off', '-fno-fast-math']
ieee_args += cc.get_supported_arguments(
  cc.get_id() == 'gcc' ? [
    '-fno-allow-store-data-races',
    '-fno-cx-limited-range',
    '-fno-single-precision-constant',
    '-mfpmath=sse',
  ] : ['-fdenormal-fp-math=ieee'],
)
# Linking with any kind of fast math adds start-up code that makes the whole process flush subnormal
# numbers to zero. Only a later -O undoes -Ofast.
library_link_args = ['-O3', '-ffp-contract=off', '-fno-fast-math', '-fno-unsafe-math-optimizations']
library_args = ieee_args + [
  '-fno-math-errno',
  '-D_GNU_SOURCE',
  '-DAD_VERSION="@0@"'.format(meson.project_version()),
]
library_dependencies = [
  cc.find_library('m'),
  dependency('dl'),
  dependency('threads'),
  dependency('openmp'),
]
# Only their headers are used, so a cross build takes those of the build machine.
cc.has_header('xxhash.h', required: true)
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

# What we ship to try the library. Unless it is asked for, a subproject or a cross build leaves it
# out, and so does a system that lacks what it needs: `auto` never downloads a wrap.
parts = {
  'tests': ['criterion', 'jansson', 'jemalloc'],
  'examples': ['jemalloc'],
  'benchmarks': ['jansson', 'jemalloc'],
}
foreach part, needs : parts
  wanted = get_option(part).disable_auto_if(meson.is_subproject() or meson.is_cross_build())
  foreach need : needs
    if wanted.auto()
      wanted = wanted.disable_auto_if(not dependency(need, required: false, allow_fallback: false).found())
    endif
  endforeach
  if wanted.allowed()
    subdir(part)
  endif
  summary(part, wanted.allowed(), bool_yn: true)
endforeach
summary({'colpack': colpack_module.length() > 0, 'mpi': mpi_dep.found()}, bool_yn: true)
