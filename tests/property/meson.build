# Without libquadmath the oracle works in long double, and its bounds are wider.
quadmath = cc.find_library('quadmath', has_headers: 'quadmath.h', required: false)

property = executable(
  'property',
  files(
    'batches.c',
    'curvature.c',
    'derivatives.c',
    'generate.c',
    'interpret.c',
    'local.c',
    'main.c',
    'operations.c',
    'options.c',
    'oracle.c',
    'passes.c',
    'record.c',
    'trial.c',
  ),
  c_args: colpack_args + (quadmath.found() ? ['-DHAVE_QUADMATH'] : []),
  # With the static library, the colouring module is looked for on the program's own path.
  build_rpath: '$ORIGIN/../../src',
  link_depends: colpack_module,
  dependencies: [test_base_dep, adtape_internal_dep, exported_dep, quadmath],
)

# A sanitizer's dlopen does not know that path.
property_env = environment()
property_env.prepend('LD_LIBRARY_PATH', meson.project_build_root() / 'src')
test('property on host', property, args: 'host', env: property_env, suite: 'host', timeout: 600)
test('property on cuda', property, args: ['cuda', '64'], env: property_env, suite: 'cuda', timeout: 600)

control_property = executable(
  'control-property',
  files(
    'control/executors.c',
    'control/generate.c',
    'control/main.c',
    'control/oracle.c',
    'control/record.c',
    'control/trial.c',
    'options.c',
  ),
  dependencies: [test_base_dep, adtape_dep, exported_dep, dependency('openmp')],
)
test(
  'control property on host',
  control_property,
  args: ['host', test_sanitized ? '250' : '1000'],
  suite: 'host',
  timeout: 600,
)
test(
  'control property, compiled',
  control_property,
  args: ['host', test_sanitized ? '12' : '40', '1000'],
  env: {'ADTAPE_COMPILE': 'always', 'XDG_CACHE_HOME': meson.project_build_root() / 'tests/cache'},
  suite: 'compiled',
  timeout: 600,
)
test('control property on cuda', control_property, args: ['cuda', '64'], suite: 'cuda', timeout: 600)
