sources += files('lineage.c', 'rule.c', 'table.c')
