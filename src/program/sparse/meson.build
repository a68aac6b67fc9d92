sources += files('arrays.c', 'colour.c', 'detect.c', 'pattern.c', 'sets.c', 'sparse.c')
