sources += files('derive.c', 'builder.c', 'differentiate.c')
