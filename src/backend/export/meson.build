sources += files('dialect.c', 'export.c', 'names.c')
sources += custom_target(
  output: 'headers.c',
  command: [embed, 'ad_export_headers', 'special.h', files('../../ops/special.h')],
)
