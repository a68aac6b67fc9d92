test_sources += files('external.c', 'implicit.c', 'large_implicit.c', 'preaccumulate.c', 'replay.c', 'specs.c')
