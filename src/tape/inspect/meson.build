sources += files('grad_check.c', 'nonfinite.c', 'program_graph.c', 'stats.c', 'tape_graph.c', 'print.c')
