sources += files(
  'batch.c',
  'binding.c',
  'code.c',
)
