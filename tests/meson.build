# Tests mirror src/ and run from the repository's root, where they find tests/data.
# Each folder adds its tests of the public API to `test_sources`, which make one
# program. A folder that needs more builds its own, from `test_support_dep` and
# either `adtape_dep` or `adtape_internal_dep`.
test_root = meson.project_source_root()
test_sanitized = get_option('b_sanitize') != 'none'
test_sources = []
test_libraries = []

# Needs no Criterion, for programs with a plain main.
test_base_dep = declare_dependency(
  compile_args: ['-D_GNU_SOURCE', '-ffp-contract=off'] + (test_sanitized ? ['-DTESTS_SANITIZED'] : []),
  include_directories: [public_include, include_directories('.', '../benchmarks')],
  dependencies: [cc.find_library('m'), dependency('dl'), dependency('threads')],
)

subdir('support')
subdir('base')
subdir('ops')
subdir('tape')
subdir('program')
subdir('view')
subdir('batch')
subdir('cpu')
subdir('threads')
subdir('rules')
subdir('inspect')
subdir('gpu')
subdir('property')

api_tests = executable(
  'api',
  test_sources,
  link_with: test_libraries,
  dependencies: [test_support_dep, adtape_dep, dependency('jansson')],
)

# A test that needs a GPU has a name that ends in _on_cuda.
foreach suite, filter : {'host': '*/!(*_on_cuda)', 'cuda': '*/*_on_cuda'}
  test(suite, api_tests, args: ['--filter', filter], suite: suite, workdir: test_root, timeout: 600)
endforeach
