sources += files('external.c', 'fused.c', 'key.c', 'ops.c', 'singular.c')
