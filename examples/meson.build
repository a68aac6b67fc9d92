example_dependencies = [adtape_dep, cc.find_library('m'), dependency('openmp')]
example_link_args = []

# The sanitizers replace malloc themselves. Otherwise the linker must keep
# jemalloc, though the examples call none of its functions.
if get_option('b_sanitize') == 'none'
  example_dependencies += dependency('jemalloc')
  example_link_args += '-Wl,--no-as-needed'
endif

# Each example checks its own result. These are its arguments as a test.
examples = {
  'branches': [],
  'first': [],
  'greeks': ['65536'],
}

foreach name, arguments : examples
  example = executable(
    name,
    name + '.c',
    c_args: '-D_DEFAULT_SOURCE',
    dependencies: example_dependencies,
    link_args: example_link_args,
  )
  test(name, example, args: arguments, suite: 'examples', timeout: 120)
endforeach
