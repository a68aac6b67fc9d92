sources += files('derive.c', 'draft.c', 'passes.c')
