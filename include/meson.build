install_headers('adtape.h', 'adtape.hpp')
install_subdir('adtape', install_dir: get_option('includedir'))
