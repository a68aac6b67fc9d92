sources += files('check_grad.c', 'nonfinite.c', 'program.c', 'stats.c', 'tape.c', 'write.c')
