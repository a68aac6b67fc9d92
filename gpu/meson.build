sources += files('emit.c', 'executor.c', 'linalg.c', 'pieces.c')
subdir('runtime')
