test_sources += files('adopt.c', 'copy.c', 'subview.c', 'view.c')
