sources += files('branch.c', 'directions.c', 'effects.c', 'elementwise.c', 'fused.c', 'random.c', 'propagate.c', 'reader.c', 'record.c', 'region.c', 'singular.c', 'storage.c', 'sweep.c', 'tape.c')
