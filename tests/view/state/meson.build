test_sources += files('stale_adjoints.c', 'plain.c', 'rewrap.c', 'stale_tangents.c', 'external_writes.c', 'workers.c')
test_internal_sources += files('fingerprints.c')
