test_sources += files('batches.c', 'tape.c')
test_internal_sources += files('generator.c')
