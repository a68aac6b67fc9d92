test_sources += files('passes.c')
test_internal_sources += files(
  'contract.c',
  'edges.c',
  'liveness.c',
  'locale.c',
  'print.c',
  'relax.c',
  'second_order.c',
  'verify.c',
)
