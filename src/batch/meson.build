sources += files(
  'batch.c',
  'binding.c',
  'lower.c',
  'node.c',
  'offload.c',
  'packed.c',
  'parts.c',
  'replay.c',
  'sum_tree.c',
  'summary.c',
  'sums.c',
)
