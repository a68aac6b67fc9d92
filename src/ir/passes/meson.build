sources += files(
  'contract.c',
  'cut.c',
  'edges.c',
  'hoist.c',
  'root_limits.c',
  'primitives.c',
  'prune.c',
  'recompute.c',
  'relax.c',
  'scalarise.c',
  'tangent.c',
  'unroll.c',
)
