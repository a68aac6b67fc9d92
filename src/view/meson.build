sources += files('adopt.c', 'fingerprint.c', 'host.c', 'layout.c', 'overlap.c', 'planes.c', 'space.c', 'subview.c', 'view.c')
