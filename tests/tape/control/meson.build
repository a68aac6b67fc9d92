test_sources += files('bad_input.c', 'cases.c', 'recording.c', 'tables.c')
