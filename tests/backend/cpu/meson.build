test_internal_sources += files('arrays.c', 'compiled.c', 'instruction_sets.c', 'loops.c', 'random_code.c', 'regions.c')
