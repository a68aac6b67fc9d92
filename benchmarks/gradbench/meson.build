# As for the other plain functions, GNU C lets the compiler fuse products and sums.
gradbench = executable(
  'gradbench',
  'eval.c',
  'evals/ba.c',
  'evals/det.c',
  'evals/gmm.c',
  'evals/hello.c',
  'evals/kmeans.c',
  'evals/llsq.c',
  'evals/lse.c',
  'evals/lstm.c',
  'evals/ode.c',
  'fields.c',
  'job.c',
  'main.c',
  'ratios.c',
  'serve.c',
  c_args: cc.get_supported_arguments('-march=native'),
  dependencies: bench_dependencies,
  include_directories: '..',
  link_args: bench_link_args,
  link_with: bench_harness,
  override_options: ['c_std=gnu11', 'optimization=3'],
)

test(
  'gradbench',
  find_program('python3'),
  args: ['-B', files('check.py'), gradbench],
  env: {'XDG_CACHE_HOME': meson.current_build_dir() / 'cache'},
  suite: 'benchmarks',
  timeout: 120,
)
