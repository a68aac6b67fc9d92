sources += files('freeze.c', 'overrides.c', 'translate.c')
