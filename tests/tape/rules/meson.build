test_sources += files('external.c', 'implicit.c', 'preaccumulate.c', 'replay.c', 'specs.c')
