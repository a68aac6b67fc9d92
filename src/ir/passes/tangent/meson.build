sources += files('gradient.c', 'regions.c', 'tangent.c')
