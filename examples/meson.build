example_dependencies = [adtape_dep, cc.find_library('m'), dependency('openmp')]
example_link_args = []

# The sanitizers replace malloc themselves. Otherwise the linker must keep
# jemalloc, though the examples call none of its functions.
if get_option('b_sanitize') == 'none'
  example_dependencies += dependency('jemalloc')
  example_link_args += '-Wl,--no-as-needed'
endif

# Each example checks its own result. These are its arguments as a test.
examples = {
  'branches': [],
  'first': [],
  'greeks': ['65536'],
  'long_run': ['32', '0.5'],
}

# It writes its picture with a library that is one header.
if cc.has_header('stb/stb_image_write.h')
  examples += {'heat_inverse': [meson.current_build_dir() / 'heat_inverse.png', '40']}
endif

foreach name, arguments : examples
  example = executable(
    name,
    name + '.c',
    c_args: '-D_DEFAULT_SOURCE',
    dependencies: example_dependencies,
    link_args: example_link_args,
  )
  # Tests run side by side, where threads that spin between short loops would starve each other.
  test(name, example, args: arguments, env: {'OMP_WAIT_POLICY': 'passive'}, suite: 'examples', timeout: 120)
endforeach

# With CUDA's runtime linked statically, the program starts on a machine without CUDA.
example_nvcc = find_program('nvcc', '/usr/local/cuda/bin/nvcc', required: false)
if example_nvcc.found()
  example_cudart = cc.find_library(
    'cudart_static',
    dirs: [import('fs').parent(example_nvcc.full_path()) / '../lib64', '/usr/local/cuda/lib64'],
    required: false,
  )
  if example_cudart.found()
    example = executable(
      'cuda_kernel',
      custom_target(
        input: 'cuda_kernel.cu',
        output: 'cuda_kernel.o',
        depfile: 'cuda_kernel.d',
        command: [
          example_nvcc,
          ['-O2', '-arch=all-major', '-Xcompiler=-fPIC,-fno-exceptions,-fno-threadsafe-statics'],
          ['-I', meson.project_source_root() / 'include', '-MD', '-MF', '@DEPFILE@'],
          ['-c', '@INPUT@', '-o', '@OUTPUT@'],
        ],
      ),
      dependencies: [
        example_dependencies,
        [example_cudart, cc.find_library('rt'), dependency('dl'), dependency('threads')],
      ],
    )
    test('cuda_kernel', example, suite: ['examples', 'cuda'], timeout: 120)
  endif
endif

# Ipopt's callbacks have many parameters that a problem has no use for.
example_ipopt = dependency('ipopt', required: false, include_type: 'system')
if example_ipopt.found() and colpack_module.length() > 0
  test(
    'optimal_control',
    find_program('../tests/program/check-with-ipopt'),
    args: [
      executable(
        'optimal_control',
        'optimal_control.c',
        c_args: ['-D_DEFAULT_SOURCE', '-Wno-unused-parameter'],
        dependencies: [example_dependencies, example_ipopt],
        link_args: example_link_args,
        link_depends: colpack_module,
      ),
      '20',
    ],
    suite: 'examples',
    timeout: 120,
  )
endif

if kokkos_dep.found()
  example = executable(
    'kokkos_fit',
    'kokkos_fit.cpp',
    dependencies: [adtape_dep, kokkos_dep],
    override_options: ['cpp_std=c++17', 'optimization=1'],
  )
  test('kokkos_fit', example, suite: 'examples', timeout: 120)
endif

# Open MPI leaks, and the MPI tests are the ones that can tell its leaks from ours.
if mpi_dep.found()
  example = executable(
    'mpi_diffusion',
    'mpi_diffusion.c',
    c_args: '-D_DEFAULT_SOURCE',
    dependencies: [example_dependencies, adtape_mpi_dep],
    link_args: example_link_args,
  )
  foreach ranks : ['1', '2', '4']
    test(
      'mpi_diffusion -n ' + ranks,
      mpi_launch,
      args: [ranks, example, '67', '30'],
      env: {'LSAN_OPTIONS': 'detect_leaks=0'},
      suite: ['examples', 'mpi'],
      timeout: 120,
    )
  endforeach
endif
