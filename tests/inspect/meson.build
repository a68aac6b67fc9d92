test_sources += files('check_grad.c', 'nonfinite.c', 'stats.c', 'write.c')
