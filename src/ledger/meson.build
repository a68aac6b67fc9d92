sources += files(
  'adjoint.c',
  'copy.c',
  'invoke.c',
  'ledger.c',
  'watch.c',
)
