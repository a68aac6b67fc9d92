sources += files('plans.c', 'printer.c')
