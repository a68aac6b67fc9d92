sources += files(
  'adjoint.c',
  'copy.c',
  'detached.c',
  'invoke.c',
  'ledger.c',
  'watch.c',
)
