test_internal_sources += files('instruction_sets.c')
