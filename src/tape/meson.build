sources += files('branch.c', 'directions.c', 'elementwise.c', 'fused.c', 'random.c', 'propagate.c', 'reader.c', 'record.c', 'region.c', 'storage.c', 'sweep.c', 'tape.c')
