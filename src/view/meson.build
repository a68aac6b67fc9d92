sources += files('adopt.c', 'fingerprint_scan.c', 'host_memory.c', 'layout.c', 'overlap.c', 'planes.c', 'space.c', 'spec.c', 'subview.c', 'view.c')
