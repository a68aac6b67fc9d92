test_internal_sources += files('compiled.c', 'instruction_sets.c', 'random_code.c', 'regions.c')
