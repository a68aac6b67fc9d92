subdir('runtime')
