sources += files('call.c', 'condition.c', 'eliminate.c', 'external.c', 'implicit.c', 'preaccumulate.c')
