sources += files('colour.c', 'pattern.c', 'sparse.c', 'detect.c')
