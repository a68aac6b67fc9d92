test_sources += files(
  'arguments.c',
  'control.c',
  'guards.c',
  'large.c',
  'model.c',
  'packed.c',
  'parts.c',
  'recorded.c',
  'refusals.c',
  'singular_loops.c',
  'slips.c',
  'sums.c',
  'workloads.c',
)
test_internal_sources += files('late_checks.c', 'offload.c', 'unrolling.c', '../../benchmarks/scale/chain.c')
