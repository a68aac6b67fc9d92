# Criterion does not start under ThreadSanitizer, so this has a plain main.
test(
  'threads',
  executable('threads', 'threads.c', dependencies: [test_base_dep, adtape_dep]),
  env: {'TSAN_OPTIONS': 'halt_on_error=1:suppressions=tests/base/threads/tsan.supp'},
  suite: 'threads',
  workdir: test_root,
  timeout: 120,
)
