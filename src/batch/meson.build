sources += files(
  'batch.c',
  'bind_batch.c',
  'binding.c',
  'gradient.c',
  'launch.c',
  'node.c',
  'offload.c',
  'packed.c',
  'parts.c',
  'sum_tree.c',
  'summary.c',
  'sums.c',
)
