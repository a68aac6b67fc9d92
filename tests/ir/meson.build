test_internal_sources += files(
  'liveness.c',
  'passes/contract.c',
  'passes/edges.c',
  'passes/relax.c',
  'passes/second_order.c',
  'print.c',
  'verify.c',
)
