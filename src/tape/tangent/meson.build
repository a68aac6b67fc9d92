sources += files('nesting.c', 'node.c', 'table.c')
