sources += files(
  'brackets.c',
  'calls.c',
  'compare.c',
  'record_call.c',
  'replay.c',
  'steps.c',
  'table.c',
  'traced_tables.c',
)
