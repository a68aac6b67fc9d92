sources += files('call.c', 'external.c', 'implicit.c', 'newton.c', 'preaccumulate.c', 'residual.c')
