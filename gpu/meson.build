sources += files(
  'arrays.c',
  'bytecode.c',
  'costs.c',
  'dialect.c',
  'dialect_arrays.c',
  'dialect_draws.c',
  'dialect_integers.c',
  'dialect_regions.c',
  'dialect_spread.c',
  'executor.c',
  'fingerprint.c',
  'indices.c',
  'launch.c',
  'launch_memory.c',
  'linalg.c',
  'partition.c',
  'refill.c',
  'source.c',
  'spread.c',
  'survey.c',
  'tables.c',
)
subdir('runtime')

# The headers that kernels may include are built into the library, for NVRTC to read. They are given
# in the command, since Meson makes a target depend on each file there.
command = [find_program('python3', native: true), files('../src/base/cache/embed.py'), '@OUTPUT@', 'ad_cuda_headers']
foreach name : ['ops/draws.h', 'ops/ops.h', 'ops/scalar.h', 'ops/few_digits.h', 'ops/special.h', 'ops/moments.h', 'ops/table.def', 'ops/integers.h', 'ops/integers.def', 'view/fingerprint_scan.h']
  command += [name, files('../src' / name)]
endforeach
foreach name : ['fingerprint.cuh', 'parameters.h', 'functions.cuh', 'interpreter.cuh', 'double_double.h', 'prelude.cuh', 'reductions.cuh', 'correct_rounding.h', 'arrays.cuh', 'draws.cuh', 'tanh.h', 'quotients.cuh', 'regions.cuh', 'tables.cuh']
  command += [name, files(name)]
endforeach
sources += custom_target(output: 'headers.c', command: command)
