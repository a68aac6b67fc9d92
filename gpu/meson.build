sources += files('emit.c', 'executor.c', 'launch.c', 'linalg.c', 'pieces.c', 'steps.c')
subdir('runtime')
