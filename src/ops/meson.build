sources += files('external.c', 'fused.c', 'ops.c')
