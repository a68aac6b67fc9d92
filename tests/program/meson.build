test_sources += files('compile.c', 'passes.c')
test_internal_sources += files('locale.c', 'second_order.c')
