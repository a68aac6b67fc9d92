test_sources += files(
  'budgets.c',
  'gradients.c',
  'operations.c',
  'captured_views.c',
  'refusals.c',
  'system.c',
  'tangents.c',
)

test(
  'checkpoints out of memory',
  executable(
    'checkpoint_out_of_memory',
    files('../../base/faulty_memory.c', 'out_of_memory.c', 'system.c'),
    link_args: wrapped,
    dependencies: [test_support_dep, adtape_internal_dep],
  ),
  suite: 'host',
  timeout: 120,
)
