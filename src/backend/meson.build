sources += files('jit.c', 'plans.c', 'printer.c')
