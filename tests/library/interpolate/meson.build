test_sources += files('interpolate.c')
