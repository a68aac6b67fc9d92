# Tests mirror src/ and run from the repository's root, where they find tests/data.
# Each folder adds to `test_sources`, or to `test_internal_sources` for what the
# library does not export. A folder that needs more builds a program of its own.
test_root = meson.project_source_root()
test_sanitized = get_option('b_sanitize') != 'none'
test_sources = []
test_internal_sources = []
test_libraries = []

# Needs no Criterion, for programs with a plain main.
test_base_dep = declare_dependency(
  compile_args: ['-D_GNU_SOURCE', '-ffp-contract=off'] + (test_sanitized ? ['-DTESTS_SANITIZED'] : []),
  include_directories: [public_include, include_directories('.', '../benchmarks')],
  dependencies: [cc.find_library('m'), dependency('dl'), dependency('threads')],
)

# Every test verifies the IR after each pass. The main test programs also do so when run by hand.
add_test_setup('verified', env: {'ADTAPE_VERIFY': '1'}, is_default: true)

subdir('support')
subdir('base')
subdir('ops')
subdir('tape')
subdir('ir')
subdir('view')
subdir('library/array')
subdir('kernel')
subdir('view/state')
subdir('batch')
subdir('ops/random')
subdir('backend')
subdir('base/threads')
subdir('library/interpolate')
subdir('library/linalg')
subdir('tape/control')
subdir('tape/tangent')
subdir('library/checkpoint')
subdir('tape/rules')
subdir('tape/inspect')
subdir('cpp')
subdir('kokkos')
subdir('program')
subdir('property')
subdir('mpi')
subdir('manual')
subdir('layers')

test('reference', find_program('python3'), args: [files('../docs/reference.py'), '--check'], suite: 'docs')

api_tests = executable(
  'api',
  test_sources,
  link_with: test_libraries,
  dependencies: [test_support_dep, adtape_dep, dependency('jansson')],
)

subdir('gpu')

internal_tests = executable(
  'internal',
  test_internal_sources,
  dependencies: [test_support_dep, adtape_internal_dep, exported_dep],
)

# A test that needs a GPU has a name that ends in _on_cuda.
foreach name, program : {'api': api_tests, 'internal': internal_tests}
  foreach suite, filter : {'host': '*/!(*_on_cuda)', 'cuda': '*/*_on_cuda'}
    test(
      name + ' on ' + suite,
      program,
      args: ['--filter', filter],
      suite: suite,
      workdir: test_root,
      timeout: 600,
    )
  endforeach
endforeach

test(
  'a filter that matches nothing fails',
  find_program('sh'),
  args: ['-c', '"$0" --filter "no_such_suite/*"; test $? = 1', api_tests],
  suite: 'host',
)

# 'api on host' has the widest instruction set of this processor.
foreach set : ['portable', 'avx2']
  test(
    'api on ' + set,
    with_instruction_set,
    args: [set, api_tests, '--filter', '@(ops|program|batch|random)_*/!(*_on_cuda)'],
    suite: 'host',
    workdir: test_root,
    timeout: 600,
  )
endforeach

test(
  'api interpreted on cuda',
  api_tests,
  args: ['--filter', '@(ops_*|batch_guards|batch_known|batch_sums|loop_faults|loop_indices|random_batches)/*_on_cuda'],
  env: {'ADTAPE_COMPILE': 'never'},
  suite: 'cuda',
  workdir: test_root,
  timeout: 600,
)

# Few tests are hot enough to be compiled by themselves.
compiled_env = environment({'ADTAPE_COMPILE': 'always', 'XDG_CACHE_HOME': meson.current_build_dir() / 'cache'})
compiled_env.prepend('LD_LIBRARY_PATH', meson.project_build_root() / 'src')
test(
  'api compiled',
  api_tests,
  args: ['--filter', '@(ops_branches|batch_guards|batch_known|loop_faults|loop_known|random_batches)/*_on_host'],
  env: {'ADTAPE_COMPILE': 'always'},
  suite: 'compiled',
  workdir: test_root,
  timeout: 900,
)
foreach set : ['avx2', 'avx512']
  foreach name, command : {'property': [property, 'host', '200'], 'loops': [loop_property, 'host', '100']}
    test(
      name + ' compiled for ' + set,
      with_instruction_set,
      args: [set, command],
      env: compiled_env,
      suite: 'compiled',
      timeout: 900,
    )
  endforeach
endforeach
