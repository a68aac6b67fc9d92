sources += files('freeze.c', 'pins.c')
