sources += files('adjoint.c', 'influence.c')
