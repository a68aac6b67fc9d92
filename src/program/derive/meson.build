sources += files('builder.c', 'derive.c', 'differentiate.c', 'matrix.c')
