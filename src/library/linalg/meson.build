sources += files(
  'callback.c',
  'cholesky.c',
  'conditioning.c',
  'decay.c',
  'factors.c',
  'fixed_point.c',
  'host.c',
  'iterate.c',
  'logdet.c',
  'matmul.c',
  'matrix.c',
  'node.c',
  'operator.c',
  'refine.c',
  'resweep.c',
  'solve.c',
  'tangents.c',
  'tokens.c',
)

blas_files = ''
foreach file : get_option('blas')
  blas_files += '"@0@",'.format(file)
endforeach
library_args += '-DAD_BLAS_FILES=' + blas_files
