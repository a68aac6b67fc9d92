test_sources += files(
  'aliases.c',
  'copy.c',
  'gather.c',
  'map.c',
  'prefix_sum.c',
  'reduce.c',
  'refusals.c',
  'twin.c',
  'user_kernel.c',
  'user_refusals.c',
)
