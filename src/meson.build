foreach part : [
  'base',
  'base/cache',
  'base/dense',
  'ops',
  'tape',
  'ir',
  'ir/passes',
  'ir/passes/adjoint',
  'ir/passes/tangent',
  'ir/from_tape',
  'ir/reroll',
  'view',
  'backend',
  'backend/cpu',
  'program',
  'program/derive',
  'program/sparse',
  'backend/scalar',
  'backend/export',
  'tape/rules',
  'tape/inspect',
  'tape/tangent',
  'tape/control',
  'view/state',
  'kernel',
  'library/array',
  'batch',
  'batch/model',
  'library/interpolate',
  'library/linalg',
  'library/checkpoint',
]
  subdir(part)
endforeach

adtape = library(
  'adtape',
  sources,
  c_args: library_args,
  link_args: library_link_args,
  include_directories: [public_include, private_include],
  dependencies: library_dependencies,
  objects: objects,
  gnu_symbol_visibility: 'hidden',
  soversion: soversion,
  install: true,
)

# Colouring loads this module from beside the library, which so needs no C++ runtime itself.
colpack_module = []
colpack_option = get_option('colpack')
if add_languages('cpp', native: false, required: colpack_option)
  colpack = meson.get_compiler('cpp').find_library('ColPack', required: colpack_option)
  if colpack.found()
    colpack_module = [
      shared_module(
        'adtape-colpack-' + meson.project_version(),
        'program/sparse/colpack.cpp',
        link_args: library_link_args,
        include_directories: [public_include, private_include],
        dependencies: [colpack, dependency('openmp', language: 'cpp')],
        gnu_symbol_visibility: 'hidden',
        install: true,
      ),
    ]
  endif
endif

adtape_dep = declare_dependency(link_with: adtape, include_directories: public_include)
meson.override_dependency('adtape', adtape_dep)

# For tests of what the library does not export.
adtape_internal_dep = declare_dependency(
  link_with: static_library(
    'adtape-internal',
    objects: adtape.extract_all_objects(recursive: true),
    build_by_default: false,
  ),
  compile_args: library_args,
  include_directories: [public_include, private_include],
  dependencies: library_dependencies,
)

# A program that has the static library must be told where the module is, unless the loader knows.
needs_run_path = colpack_module.length() > 0 and get_option('prefix') != '/usr'

import('pkgconfig').generate(
  adtape,
  description: 'Run-time reverse-mode automatic differentiation for C',
  libraries_private: ['-fopenmp'] + (needs_run_path ? ['-Wl,-rpath,${libdir}'] : []),
)
