# A library of its own, so that the core never links MPI. It uses only what the core exports.
mpi_dep = dependency('ompi-c', required: get_option('mpi'), include_type: 'system')
if not mpi_dep.found()
  subdir_done()
endif

adtape_mpi = library(
  'adtape-mpi',
  files(
    'agreement.c',
    'collective.c',
    'communicator.c',
    'endpoint.c',
    'join.c',
    'matching.c',
    'packing.c',
    'point_to_point.c',
    'reduce.c',
    'shard.c',
    'transfer.c',
  ),
  c_args: library_args,
  # Tapes keep pointers to its functions, so dlclose must not unmap them.
  link_args: library_link_args + ['-Wl,-z,nodelete'],
  include_directories: [public_include, private_include],
  dependencies: [mpi_dep, adtape_dep],
  gnu_symbol_visibility: 'hidden',
  soversion: soversion,
  install: true,
)

adtape_mpi_dep = declare_dependency(link_with: adtape_mpi, dependencies: [adtape_dep, mpi_dep])
meson.override_dependency('adtape-mpi', adtape_mpi_dep)

import('pkgconfig').generate(
  adtape_mpi,
  description: 'Recorded communication and sharded batches for adtape, on Open MPI',
  requires: ['adtape = ' + meson.project_version(), 'ompi-c'],
)

# For the tests and the example.
mpi_launch = find_program('../../tests/mpi/launch')
