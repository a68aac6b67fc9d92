sources += files(
  'item.c',
  'model.c',
  'paths.c',
  'rounds.c',
  'host_rows.c',
)
