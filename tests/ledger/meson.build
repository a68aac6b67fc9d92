test_sources += files('expiry.c', 'plain.c', 'rewrap.c', 'unseen.c', 'workers.c')
test_internal_sources += files('seal.c')
