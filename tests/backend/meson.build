test_internal_sources += files('jit.c', 'locale.c', 'plans.c', '../gpu/runtime/support.c')

subdir('cpu')
