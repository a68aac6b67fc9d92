sources += files('tangent.c')
