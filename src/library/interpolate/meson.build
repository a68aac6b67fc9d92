sources += files('axis.c', 'curve.c', 'spline.c', 'surface.c')
