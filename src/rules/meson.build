sources += files('apply.c', 'eliminate.c', 'external.c', 'implicit.c', 'preaccumulate.c')
