sources += files('rule.c', 'table.c')
