sources += files('control.c', 'events.c', 'freeze.c', 'overrides.c', 'tables.c', 'translate.c')
