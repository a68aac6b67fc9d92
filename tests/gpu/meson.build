# These call what the library does not export. More files may join the list.
gpu_test_sources = files(
  '../backend/dump.c',
  '../backend/cpu/random_code.c',
  'executor/arrays.c',
  'executor/loops.c',
  'executor/random.c',
  'executor/runs.c',
  'executor/tables.c',
  'interpreter.c',
  'correct_rounding.c',
  'tanh.c',
  'runtime/capture.c',
  'runtime/disk.c',
  'runtime/kernels.c',
  'runtime/memory.c',
  'runtime/pool.c',
  'runtime/support.c',
)

gpu_tests = executable(
  'gpu',
  gpu_test_sources,
  dependencies: [test_support_dep, adtape_internal_dep],
)

# A test's name ends in _with_nvrtc or _on_cuda if it needs that.
foreach suite, filter : {'host': '*/!(*_on_cuda|*_with_nvrtc)', 'nvrtc': '*/*_with_nvrtc'}
  test('gpu-' + suite, gpu_tests, args: ['--filter', filter], suite: suite, workdir: test_root, timeout: 900)
endforeach

# One at a time, since one of them takes most of the device's memory.
test(
  'gpu-cuda',
  gpu_tests,
  args: ['--filter', '*/*_on_cuda', '--jobs', '1'],
  suite: 'cuda',
  is_parallel: false,
  workdir: test_root,
  timeout: 900,
)

# The tests of the public API again, with every program also compiled for the GPU.
kernel_tests = executable(
  'kernels',
  files('compile_too.c', 'runtime/support.c'),
  objects: api_tests.extract_all_objects(recursive: false),
  link_args: '-Wl,--wrap=ad_cpu_speculate',
  link_with: test_libraries,
  dependencies: [test_support_dep, adtape_internal_dep, dependency('jansson')],
)
test(
  'kernels compile',
  kernel_tests,
  args: ['--filter', '*/*_on_host', '--jobs', '1'],
  suite: 'nvrtc',
  workdir: test_root,
  timeout: 1800,
)
