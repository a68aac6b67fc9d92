sources += files(
  'batch.c',
  'binding.c',
  'launch.c',
  'lower.c',
  'node.c',
  'offload.c',
  'packed.c',
  'parts.c',
  'sum_tree.c',
  'summary.c',
  'sums.c',
)
