sources += files(
  'checkpoint.c',
  'compare.c',
  'outside.c',
  'reverse.c',
  'run.c',
  'schedule.c',
  'step.c',
  'store.c',
)
