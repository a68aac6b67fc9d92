test_sources += files('passes.c')
test_internal_sources += files('edges.c', 'locale.c', 'second_order.c')
