sources += files(
  'builder.c',
  'expand.c',
  'fold.c',
  'ir.c',
  'liveness.c',
  'print.c',
  'rules.c',
  'singular.c',
  'verify.c',
)
