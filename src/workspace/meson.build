sources += files('eval.c', 'workspace.c')
