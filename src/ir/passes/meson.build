sources += files(
  'adjoint.c',
  'contract.c',
  'cut.c',
  'edges.c',
  'root_limits.c',
  'primitives.c',
  'prune.c',
  'influence.c',
  'recompute.c',
  'relax.c',
  'tangent.c',
)
