sources += files(
  'copy.c',
)
