sources += files('grad_check.c', 'nonfinite.c', 'program.c', 'stats.c', 'tape.c', 'print.c')
