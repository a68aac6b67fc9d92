sources += files('emit.c', 'executor.c', 'pieces.c')
subdir('runtime')
