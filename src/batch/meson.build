sources += files(
  'batch.c',
  'binding.c',
  'code.c',
  'ferry.c',
  'node.c',
  'parts.c',
  'summary.c',
  'sums.c',
  'tree.c',
)
