sources += files('arena.c', 'error.c', 'labels.c', 'library.c', 'memory.c')
