sources += files(
  'activity.c',
  'adjoint.c',
  'arrays.c',
  'checkpoints.c',
  'forward.c',
  'influence.c',
  'operations.c',
  'plan.c',
  'ports.c',
  'recall.c',
  'reverse.c',
  'slice.c',
)
