sources += files(
  'item.c',
  'model.c',
  'paths.c',
  'rounds.c',
  'tables.c',
)
