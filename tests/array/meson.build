test_sources += files(
  'gather.c',
  'map.c',
  'prefix.c',
  'reduce.c',
  'refusals.c',
  'twin.c',
  'user_kernel.c',
  'user_refusals.c',
)
