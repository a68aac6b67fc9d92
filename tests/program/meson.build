test_sources += files('compile.c', 'passes.c')
test_internal_sources += files('edges.c', 'locale.c', 'second_order.c')
