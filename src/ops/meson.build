sources += files('external.c', 'fused.c', 'draw_key.c', 'ops.c', 'singular.c')
