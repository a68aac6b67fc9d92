sources += files('encode.c', 'eval.c', 'entry_points.c', 'workspace.c')
