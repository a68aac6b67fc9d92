test_internal_sources += files(
  'evaluate.c',
  'integers.c',
  'liveness.c',
  'passes/contract.c',
  'passes/edges.c',
  'passes/relax.c',
  'passes/second_order.c',
  'passes/unroll.c',
  'print.c',
  'regions.c',
  'verify.c',
)
