sources += files(
  'contract.c',
  'cut.c',
  'edges.c',
  'root_limits.c',
  'primitives.c',
  'prune.c',
  'recompute.c',
  'relax.c',
  'tangent.c',
)
