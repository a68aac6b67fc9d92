sources += files('gradient.c', 'preaccumulate.c', 'regions.c', 'tangent.c')
