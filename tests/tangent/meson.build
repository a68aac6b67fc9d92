test_sources += files('forward.c', 'operations.c', 'scenario.c')
if get_option('blas').length() > 0
  test_sources += files('linalg.c')
endif
