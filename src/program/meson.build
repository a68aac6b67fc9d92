sources += files('compile.c', 'program.c')
