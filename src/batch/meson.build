sources += files(
  'batch.c',
  'binding.c',
  'lower.c',
  'offload.c',
  'node.c',
  'parts.c',
  'summary.c',
  'sums.c',
  'sum_tree.c',
)
