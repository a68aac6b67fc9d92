test_sources += files('branches.c', 'edges.c', 'fused.c', 'integers.c', 'last_bits.c', 'zeros.c')
test_internal_sources += files('flags.c')
