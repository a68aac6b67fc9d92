sources += files('fused.c', 'ops.c')
