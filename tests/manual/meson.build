# The Markdown holds the only copy of each snippet; pages.py says how to write one. A program is
# built as it stands. PAGE.c includes the page's fragments, gives them their context, and checks
# their numbers.
manual_python = find_program('python3')
manual_programs = ['README-main.c', 'batches-main.c', 'cpp-loops.cpp', 'cpp-main.cpp', 'migrating-main.cpp']

# Each page with fragments in C, and whether this build has what they need.
manual_pages = {
  'arrays': true,
  'branches': true,
  'control-flow': true,
  'debugging': true,
  'forward-mode': true,
  'gradients': true,
  'kernels': true,
  'linear-algebra': get_option('blas').length() > 0,
  'long-runs': true,
  'monte-carlo': true,
  'optimisation': colpack_module.length() > 0,
  'rules': true,
  'second-order': true,
  'views': true,
}

extracted = custom_target(
  output: ['extracted.h'] + manual_programs,
  depfile: 'extracted.d',
  depend_files: 'pages.py',
  command: [manual_python, '-B', files('extract.py'), test_root, '@OUTDIR@'],
)

# A callback in the manual does not spend a line on the parameters that it has no use for.
manual_dep = declare_dependency(sources: extracted[0], compile_args: '-Wno-unused-parameter')

# The command of each test. One without a command is reported as skipped.
manual_tests = {'kernels.cu': [], 'kokkos.cpp': [], 'mpi.c': []}

foreach i : range(manual_programs.length())
  name = manual_programs[i]
  manual_tests += {name: []}
  if name.endswith('.c') or has_cpp
    manual_tests += {
      name: executable(
        name.underscorify(),
        extracted[i + 1],
        dependencies: [adtape_dep, cc.find_library('m')],
        override_options: name.endswith('.c') ? [] : ['cpp_std=c++17', 'optimization=0'],
      ),
    }
  endif
endforeach

manual_sources = []
foreach page, possible : manual_pages
  manual_sources += page.underscorify() + '.c'
endforeach
fragments = executable(
  'fragments',
  manual_sources,
  link_depends: colpack_module,
  dependencies: [manual_dep, test_support_dep, adtape_dep],
  override_options: ['optimization=0'],
)
foreach page, possible : manual_pages
  command = [fragments, '--jobs', '1', '--filter', page.underscorify() + '/*']
  manual_tests += {page + '.c': possible ? command : []}
endforeach

if kokkos_dep.found()
  manual_tests += {
    'kokkos.cpp': executable(
      'kokkos',
      'kokkos.cpp',
      dependencies: [manual_dep, test_base_dep, adtape_dep, kokkos_dep],
      override_options: ['cpp_std=c++17', 'optimization=0'],
    ),
  }
endif

if mpi_dep.found()
  manual_mpi = executable(
    'mpi',
    'mpi.c',
    link_with: mpi_runner,
    dependencies: [manual_dep, mpi_runner_dep, adtape_mpi_dep],
  )
  manual_tests += {'mpi.c': [mpi_launch.full_path(), '3', manual_mpi, '*']}
endif

manual_nvcc = find_program('nvcc', '/usr/local/cuda/bin/nvcc', required: false)
if manual_nvcc.found()
  manual_cudart = cc.find_library(
    'cudart_static',
    dirs: [import('fs').parent(manual_nvcc.full_path()) / '../lib64', '/usr/local/cuda/lib64'],
    required: false,
  )
  if manual_cudart.found()
    manual_kernels = custom_target(
      input: 'kernels.cu',
      output: 'kernels.o',
      depfile: 'kernels.d',
      depends: extracted,
      command: [
        manual_nvcc,
        ['-arch=sm_75', '-Xcompiler=-fPIC,-fno-exceptions,-fno-threadsafe-statics'],
        ['-I', test_root / 'include', '-I', '@OUTDIR@', '-MD', '-MF', '@DEPFILE@'],
        ['-c', '@INPUT@', '-o', '@OUTPUT@'],
      ],
    )
    manual_tests += {
      'kernels.cu': executable(
        'kernels',
        manual_kernels,
        dependencies: [test_base_dep, adtape_dep, manual_cudart, cc.find_library('rt')],
      ),
    }
  endif
endif

foreach name, command : manual_tests
  test(
    'snippets of ' + name,
    manual_python,
    args: ['-B', files('run_snippets.py'), name, command],
    env: {
      'LSAN_OPTIONS': name == 'mpi.c' and mpi_dep.found() ? mpi_env['LSAN_OPTIONS'] : '',
      'OMP_WAIT_POLICY': 'passive',
      'XDG_CACHE_HOME': meson.current_build_dir(),
    },
    suite: name.endswith('.cu') ? ['docs', 'cuda'] : 'docs',
    workdir: test_root,
    timeout: 120,
  )
endforeach

test(
  'pages',
  manual_python,
  args: ['-B', files('check_pages.py'), manual_tests.keys()],
  suite: 'docs',
  workdir: test_root,
)
test('faulty pages', manual_python, args: files('faulty_pages.py'), suite: 'docs', timeout: 120)
