test_internal_sources += files('compiled.c', 'forks.c', 'instruction_sets.c', '../jit.c', '../plans.c', '../../gpu/runtime_support.c')
