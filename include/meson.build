install_headers('adtape.h')
install_subdir('adtape', install_dir: get_option('includedir'))
