sources += files('export.c', 'names.c')
