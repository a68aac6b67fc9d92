sources += files(
  'background.c',
  'blocks.c',
  'dump.c',
  'error.c',
  'fpu.c',
  'labels.c',
  'shared_library.c',
  'lock.c',
  'memory.c',
  'threads.c',
)
