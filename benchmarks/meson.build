bench_args = ['-D_GNU_SOURCE']
bench_dependencies = [adtape_dep, cc.find_library('m'), dependency('dl'), dependency('openmp'), dependency('jansson')]
bench_link_args = []

# The sanitizers replace malloc themselves. Otherwise the linker must keep
# jemalloc, though we call none of its functions.
if get_option('b_sanitize') == 'none'
  bench_dependencies += dependency('jemalloc')
  bench_link_args += '-Wl,--no-as-needed'
endif

# GNU C lets the compiler fuse products and sums, as it does by default. Only these
# files depend on the processor, and a run with --device cuda calls none of them.
bench_plain = static_library(
  'plain',
  'batch/plain.c',
  'scalar/adtape.c',
  'scalar/plain.c',
  'view/plain.c',
  c_args: bench_args + cc.get_supported_arguments('-march=native'),
  dependencies: bench_dependencies,
  override_options: ['c_std=gnu11', 'optimization=3'],
)

# The baseline gets all that the compiler has: libmvec's functions, and the widest vectors.
bench_simd = static_library(
  'simd',
  'batch/simd.c',
  c_args: bench_args + cc.get_supported_arguments(
    '-march=native',
    '-mprefer-vector-width=512',
    '-ffast-math',
    cc.get_id() == 'clang' and host_machine.cpu_family() == 'x86_64' ? ['-fveclib=libmvec', '-Wno-pass-failed'] : [],
  ),
  dependencies: bench_dependencies,
  override_options: ['c_std=gnu11', 'optimization=3'],
)

bench_harness = static_library(
  'harness',
  'harness/bench.c',
  'harness/cache.c',
  'harness/child.c',
  'harness/contest.c',
  'harness/entrant.c',
  'harness/problem.c',
  'harness/report.c',
  'harness/serve.c',
  c_args: bench_args,
  dependencies: bench_dependencies,
)

subdir('peers')

bench_sources = files(
  'batch/curvature.c',
  'batch/family.c',
  'batch/plain_cuda.c',
  'batch/reference.c',
  'batch/replay.c',
  'batch/stepped_family.c',
  'batch/stepped_reference.c',
  'control/adtape.c',
  'control/family.c',
  'control/reference.c',
  'harness/floor.c',
  'main.c',
  'scalar/family.c',
  'scalar/reference.c',
  'scale/chain.c',
  'scale/long_tape.c',
  'scale/unrolled.c',
  'view/adtape.c',
  'view/checkpointed.c',
  'view/family.c',
  'view/plain_cuda.c',
  'workloads/autocall.c',
  'workloads/batch.c',
  'workloads/stepped.c',
  'workloads/view.c',
)
foreach workload : ['diffusion', 'md', 'pairs', 'residual', 'small', 'spmv', 'statements', 'wave']
  bench_sources += files('view/loops' / workload + '.c', 'view/problems' / workload + '.c')
endforeach

# With CUDA's runtime linked statically, the program starts on a machine without CUDA.
bench_nvcc = find_program('nvcc', '/usr/local/cuda/bin/nvcc', required: false)
if bench_nvcc.found()
  bench_cudart = cc.find_library(
    'cudart_static',
    dirs: [import('fs').parent(bench_nvcc.full_path()) / '../lib64', '/usr/local/cuda/lib64'],
    required: false,
  )
  if bench_cudart.found()
    bench_args += '-DBENCH_HAS_KERNELS'
    bench_dependencies += [bench_cudart, cc.find_library('rt'), dependency('threads')]
    foreach stem : ['batch/kernels', 'harness/rates', 'view/kernels']
      bench_sources += custom_target(
        input: stem + '.cu',
        output: stem.underscorify() + '.o',
        depfile: stem.underscorify() + '.d',
        command: [
          bench_nvcc,
          ['-O3', '-arch=all-major', '-Xcompiler=-fPIC,-fno-exceptions,-fno-threadsafe-statics'],
          ['-I', meson.current_source_dir(), '-I', meson.project_source_root() / 'include'],
          ['-MMD', '-MF', '@DEPFILE@'],
          ['-c', '@INPUT@', '-o', '@OUTPUT@'],
        ],
      )
    endforeach
  endif
endif

if colpack_module.length() > 0
  bench_args += '-DBENCH_HAS_COLPACK'
endif

subdir('gradbench')

bench = executable(
  'bench',
  bench_sources,
  c_args: bench_args,
  dependencies: bench_dependencies,
  link_args: bench_link_args,
  link_depends: bench_peers + colpack_module,
  link_with: [bench_plain, bench_simd, bench_harness],
)

foreach suite, device : {'benchmarks': 'cpu', 'cuda': 'cuda'}
  test('bench-' + device, bench, args: ['--check', '--device', device], suite: suite, timeout: 900)
endforeach
test('bench-harness', find_program('harness/test_harness.py'), args: bench, suite: 'benchmarks', timeout: 120)

if kokkos_dep.found()
  bench_kokkos = executable(
    'bench-kokkos',
    'kokkos/main.cpp',
    cpp_args: cc.get_supported_arguments('-march=native'),
    dependencies: [adtape_dep, kokkos_dep],
    override_options: ['cpp_std=c++17'],
  )
  test('bench-kokkos', bench_kokkos, args: '--check', suite: 'benchmarks', timeout: 120)
endif
