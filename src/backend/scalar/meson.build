sources += files('eval.c', 'entry_points.c', 'workspace.c')
