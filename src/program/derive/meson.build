sources += files('builder.c', 'derive.c', 'differentiate.c', 'groups.c', 'matrix.c', 'straight.c')
