# The headers that kernels may include: the name in #include, then the file.
device_headers = {
  'ops/draws.h': files('../../src/ops/draws.h'),
  'ops/ops.h': files('../../src/ops/ops.h'),
  'ops/scalar.h': files('../../src/ops/scalar.h'),
  'ops/special.h': files('../../src/ops/special.h'),
  'ops/spread.h': files('../../src/ops/spread.h'),
  'ops/table.def': files('../../src/ops/table.def'),
  'frame.h': files('../frame.h'),
  'prelude.cuh': files('../prelude.cuh'),
}

embed_command = [find_program('python3', native: true), files('embed.py'), '@OUTPUT@']
foreach name, file : device_headers
  embed_command += [name, file]
endforeach

# Meson makes the target depend on each file in its command.
sources += custom_target('embedded-headers', output: 'embedded.c', command: embed_command)
sources += files(
  'build.c',
  'compile.c',
  'context.c',
  'disk.c',
  'hash.c',
  'kernel.c',
  'loader.c',
  'memory.c',
  'module.c',
  'side.c',
)
