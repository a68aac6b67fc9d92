sources += files(
  'adjoint.c',
  'contract.c',
  'cut.c',
  'edges.c',
  'limits.c',
  'lower.c',
  'prune.c',
  'reach.c',
  'recompute.c',
  'relax.c',
  'slots.c',
  'tangent.c',
)
