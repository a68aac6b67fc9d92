test_sources += files('blocks.c')
test_internal_sources += files('cache.c', 'forks.c', 'modes.c', 'traps.c')

# The sanitizers replace malloc themselves, and cannot share a process with jemalloc.
if not test_sanitized
  test(
    'jemalloc',
    executable(
      'jemalloc',
      'blocks.c',
      c_args: '-DWITH_JEMALLOC',
      dependencies: [test_support_dep, adtape_dep, dependency('jemalloc')],
    ),
    suite: 'host',
    timeout: 120,
  )
endif

wrapped = []
foreach name : ['aligned_alloc', 'calloc', 'free', 'malloc', 'mmap64', 'munmap', 'posix_memalign',
                'realloc', 'strdup', 'tsearch']
  wrapped += '-Wl,--wrap=' + name
endforeach
test(
  'out of memory',
  executable(
    'out_of_memory',
    files('faulty_memory.c', 'out_of_memory.c'),
    link_args: wrapped,
    dependencies: [test_support_dep, adtape_internal_dep],
  ),
  suite: 'host',
  timeout: 120,
)

# The host links no adtape, so that closing a plug-in could unload it. Sanitizers unload nothing.
if not test_sanitized
  plugin_host = executable('plugin_host', 'plugin_host.c', dependencies: test_base_dep)
  foreach kind, library : {'shared': adtape_dep, 'static': adtape_internal_dep}
    plugin = shared_module('plugin_' + kind, 'plugin.c', dependencies: library)
    test('unloading the ' + kind + ' library', plugin_host, args: plugin, suite: 'host', timeout: 120)
  endforeach
endif
