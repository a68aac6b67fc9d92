sources += files('binary.c', 'cache.c', 'disk.c', 'hash.c')
embed = [find_program('python3', native: true), files('embed.py'), '@OUTPUT@']
