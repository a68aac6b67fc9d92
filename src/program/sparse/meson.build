sources += files('colour.c', 'pattern.c', 'sparse.c', 'trace.c')
