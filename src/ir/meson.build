sources += files(
  'builder.c',
  'expand.c',
  'fold.c',
  'ir.c',
  'rules.c',
  'singular.c',
)
