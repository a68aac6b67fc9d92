sources += files('check_grad.c', 'nonfinite.c', 'stats.c', 'tape.c', 'write.c')
