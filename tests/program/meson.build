test_sources += files('compile.c', 'passes.c')
test_internal_sources += files('second_order.c')
