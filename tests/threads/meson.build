# Criterion does not start under ThreadSanitizer, so this has a plain main.
test(
  'threads',
  executable('threads', 'threads.c', dependencies: [test_base_dep, adtape_dep]),
  suite: 'threads',
  timeout: 120,
)
