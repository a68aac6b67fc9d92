sources += files('condition.c', 'eliminate.c', 'host_blas.c')

blas_files = ''
foreach file : get_option('blas')
  blas_files += '"@0@",'.format(file)
endforeach
library_args += '-DAD_BLAS_FILES=' + blas_files
