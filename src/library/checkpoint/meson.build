sources += files(
  'checkpoint.c',
  'compare.c',
  'captured_views.c',
  'reverse.c',
  'run.c',
  'schedule.c',
  'step.c',
  'state_pool.c',
)
