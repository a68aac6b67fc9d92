test_sources += files('adopt.c', 'copy.c', 'planes.c', 'subview.c', 'view.c')
