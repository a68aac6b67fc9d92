test_sources += files('compile.c', 'control.c', 'passes.c')
test_internal_sources += files('nests.c', 'straight.c')

exported_dep = declare_dependency(
  link_with: static_library(
    'test-exported',
    '../support/exported.c',
    c_args: '-DTESTS_COMPILER="@0@"'.format('", "'.join(cc.cmd_array())),
    dependencies: test_base_dep,
  ),
)
colpack_args = colpack_module.length() > 0 ? ['-DHAVE_COLPACK'] : []

derive_tests = executable(
  'derive',
  files('batches.c', 'curvatures.c', 'derived.c', 'derived_control.c'),
  files('../backend/export.c', '../backend/scalar.c'),
  files('programs.c', 'roots.c', 'sparse.c', 'undone_powers.c'),
  files('../tape/rules/specs.c', '../tape/tangent/scenario.c'),
  c_args: colpack_args,
  link_depends: colpack_module,
  dependencies: [test_support_dep, adtape_dep, exported_dep],
)
foreach suite, filter : {'host': '*/!(*_on_cuda)', 'cuda': '*/*_on_cuda'}
  test(
    'derive on ' + suite,
    derive_tests,
    args: ['--filter', filter],
    suite: suite,
    workdir: test_root,
    timeout: 600,
  )
endforeach

test(
  'derive out of memory',
  executable(
    'out_of_memory',
    files('derived.c', 'out_of_memory.c', '../base/faulty_memory.c', '../tape/rules/specs.c'),
    link_args: wrapped,
    dependencies: [test_support_dep, adtape_internal_dep],
  ),
  suite: 'host',
  timeout: 120,
)

ipopt = dependency('ipopt', required: false, include_type: 'system')
if ipopt.found() and colpack_module.length() > 0
  test(
    'problem 71 through Ipopt',
    find_program('check-with-ipopt'),
    args: executable(
      'problem_71',
      'problem_71.c',
      c_args: '-Wno-unused-parameter',
      link_depends: colpack_module,
      dependencies: [adtape_dep, ipopt, cc.find_library('m')],
    ),
    suite: 'host',
  )
endif
