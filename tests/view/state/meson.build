test_sources += files('expiry.c', 'plain.c', 'rewrap.c', 'tangents.c', 'unseen.c', 'workers.c')
test_internal_sources += files('seal.c')
