# Builds jemalloc with its own configure script and makefile. Meson's
# external_project module must not be used: jemalloc's makefile ignores the
# DESTDIR that the module sets, and would install into the system.
project('jemalloc', 'c', version: '5.3.0', license: 'BSD-2-Clause', meson_version: '>=1.0.1')

cc = meson.get_compiler('c')

# Static, so that programs run from the build folder without a search path.
jemalloc = custom_target(
  'jemalloc',
  input: 'configure',
  output: ['libjemalloc_pic.a', 'jemalloc.h'],
  command: [find_program('sh'), files('build.sh'), '@INPUT@', '@OUTDIR@', find_program('make')],
  env: {'CC': ' '.join(cc.cmd_array())},
)

jemalloc_dep = declare_dependency(
  sources: jemalloc[1],
  compile_args: ['-isystem', meson.current_build_dir() / 'work' / 'include'],
  link_with: jemalloc[0],
  # adtape's reference to mallocx is weak, and so takes nothing from an archive.
  link_args: ['-Wl,--undefined=mallocx'],
  dependencies: [dependency('threads'), dependency('dl'), cc.find_library('m')],
)
