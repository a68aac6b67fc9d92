sources += files('call.c', 'external.c', 'implicit.c', 'preaccumulate.c')
