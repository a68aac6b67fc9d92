sources += files(
  'allocate.c',
  'build.c',
  'capture.c',
  'compile.c',
  'context.c',
  'kernel.c',
  'loader.c',
  'memory.c',
  'module.c',
  'side_stream.c',
)
