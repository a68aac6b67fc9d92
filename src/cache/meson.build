# The headers that generated code is written in, by their names in #include.
embed_command = [find_program('python3', native: true), files('embed.py'), '@OUTPUT@']
foreach name : [
  'cpu/vectors.h',
  'ops/draws.h',
  'ops/ops.h',
  'ops/scalar.h',
  'ops/special.h',
  'ops/spread.h',
  'ops/table.def',
]
  embed_command += [name, files('..' / name)]
endforeach
foreach name : ['frame.h', 'interpreter.cuh', 'prelude.cuh']
  embed_command += [name, files('../../gpu' / name)]
endforeach

# Meson makes the target depend on each file in its command.
sources += custom_target('embedded-headers', output: 'texts.c', command: embed_command)
sources += files('binary.c', 'disk.c', 'embedded.c', 'hash.c')
