sources += files('compile.c', 'freeze.c', 'pins.c')
