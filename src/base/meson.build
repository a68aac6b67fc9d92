sources += files('arena.c', 'error.c', 'labels.c', 'memory.c')
