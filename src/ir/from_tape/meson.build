sources += files('freeze.c', 'overrides.c')
