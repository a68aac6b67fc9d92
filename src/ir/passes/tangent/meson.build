sources += files('fallback.c', 'gradient.c', 'preaccumulate.c', 'regions.c', 'tangent.c')
