sources += files(
  'adjoint.c',
  'copy.c',
  'detached.c',
  'expiry.c',
  'handles.c',
  'invoke.c',
  'ledger.c',
  'rewrap.c',
  'seal.c',
  'sweep.c',
  'unseen.c',
  'watch.c',
)
