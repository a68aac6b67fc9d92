test_sources += files('copy.c', 'subview.c', 'view.c')
