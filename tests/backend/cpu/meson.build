test_internal_sources += files('compiled.c', 'forks.c', 'instruction_sets.c', '../../gpu/runtime_support.c')
