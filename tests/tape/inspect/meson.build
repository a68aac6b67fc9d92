test_sources += files('grad_check.c', 'nonfinite.c', 'stats.c', 'print.c')
