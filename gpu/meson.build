sources += files('emit.c', 'executor.c', 'fingerprint.c', 'launch.c', 'linalg.c', 'pieces.c', 'steps.c')
subdir('runtime')

# Meson makes a target depend on each file in its command.
command = [find_program('python3', native: true), files('../src/base/cache/embed.py'), '@OUTPUT@', 'ad_cuda_headers']
foreach name : ['ops/draws.h', 'ops/ops.h', 'ops/scalar.h', 'ops/short.h', 'ops/special.h', 'ops/spread.h', 'ops/table.def', 'view/fingerprint.h']
  command += [name, files('../src' / name)]
endforeach
foreach name : ['fingerprint.cuh', 'frame.h', 'functions.cuh', 'interpreter.cuh', 'pairs.h', 'prelude.cuh', 'rounded.h']
  command += [name, files(name)]
endforeach
sources += custom_target(output: 'headers.c', command: command)
