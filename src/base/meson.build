sources += files(
  'arena.c',
  'error.c',
  'fpu.c',
  'labels.c',
  'library.c',
  'lock.c',
  'memory.c',
  'threads.c',
)
