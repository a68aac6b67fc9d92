loop_support = files('shorthand.c', '../../benchmarks/workloads/view.c')
test_sources += loop_support + files(
  'affine_nests.c',
  'by_items.c',
  'closures.c',
  'faults.c',
  'indices.c',
  'integers.c',
  'narrow.c',
  'reductions.c',
  'refusals.c',
  'region_faults.c',
  'regions.c',
  'rolled.c',
  'roots.c',
  'sweeps.c',
  'tables.c',
  'workloads.c',
)

wrapped_calls = []
foreach name : [
  'ad_body_analyse',
  'ad_jit_start',
  'ad_launch_plan_run',
  'ad_view_temporary_like',
  'ad_view_temporary_same_strides',
]
  wrapped_calls += '-Wl,--wrap=' + name
endforeach
loop_costs = executable(
  'loop_costs',
  loop_support + files('costs.c'),
  link_args: wrapped_calls,
  dependencies: [test_support_dep, adtape_internal_dep],
)
foreach suite, filter : {'host': '*/!(*_on_cuda)', 'cuda': '*/*_on_cuda'}
  test('loop costs on ' + suite, loop_costs, args: ['--filter', filter], suite: suite, timeout: 300)
endforeach

test(
  'loops out of memory',
  executable(
    'loop_out_of_memory',
    files('../base/faulty_memory.c', 'out_of_memory.c'),
    link_args: wrapped,
    dependencies: [test_base_dep, adtape_internal_dep],
  ),
  suite: 'host',
  timeout: 600,
)

subdir('property')
