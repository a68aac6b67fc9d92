sources += files('host.c', 'layout.c', 'overlap.c', 'space.c', 'subview.c', 'view.c')
