sources += files('adopt.c', 'host.c', 'layout.c', 'overlap.c', 'space.c', 'subview.c', 'view.c')
