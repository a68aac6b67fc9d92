test_sources += files('adopt.c', 'planes.c', 'subview.c', 'view.c')
test_internal_sources += files('overlap.c')
