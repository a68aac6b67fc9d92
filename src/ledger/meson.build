sources += files(
  'adjoint.c',
  'copy.c',
  'ledger.c',
  'watch.c',
)
