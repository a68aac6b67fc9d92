test_sources += files('directions.c', 'inline.c', 'limits.c', 'recording.c', 'sweep.c')

fusing_args = ['-O2', '-ffp-contract=fast'] + cc.get_supported_arguments('-march=native')
foreach name, arguments : {'contracted': [], 'fast_math': ['-ffast-math']}
  test_libraries += static_library(
    name,
    'product_plus.c',
    c_args: fusing_args + arguments + ['-DPRODUCT_PLUS=product_plus_' + name],
    include_directories: public_include,
  )
endforeach
test_libraries += static_library(
  'reordered',
  'reordered.c',
  c_args: ['-O2'] + (cc.get_id() == 'clang' ? ['-ffast-math', '-fno-finite-math-only'] : []),
  include_directories: public_include,
)
