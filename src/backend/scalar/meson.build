sources += files('eval.c', 'lists.c', 'workspace.c')
