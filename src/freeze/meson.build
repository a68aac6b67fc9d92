sources += files('compile.c', 'freeze.c')
