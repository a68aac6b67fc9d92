sources += files('regions.c', 'tangent.c')
