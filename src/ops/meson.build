sources += files('external.c', 'fused.c', 'draw_key.c', 'monomial.c', 'ops.c', 'singular.c')
