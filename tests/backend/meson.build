test_internal_sources += files('jit.c', 'locale.c', 'one_point.c', 'plans.c', '../gpu/runtime/support.c')

subdir('cpu')
