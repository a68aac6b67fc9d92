loop_property = executable(
  'loop_property',
  files('fusing.c', 'generate.c', 'main.c', 'scalars.c', 'script.c', 'views.c'),
  link_args: ['-Wl,--wrap=ad_pending_submit', '-Wl,--wrap=ad_launch_plan_fuse'],
  dependencies: [test_base_dep, adtape_internal_dep],
)

test('loop property on host', loop_property, args: ['host', '1000'], suite: 'host', timeout: 600)
test('loop property on cuda', loop_property, args: ['cuda', '16'], suite: 'cuda', timeout: 600)
test(
  'loop property on threads',
  loop_property,
  args: ['host', '100'],
  env: {'TSAN_OPTIONS': 'halt_on_error=1:suppressions=tests/base/threads/tsan.supp'},
  suite: 'threads',
  workdir: test_root,
  timeout: 600,
)
