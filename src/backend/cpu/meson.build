sources += files(
  'call.c',
  'compiler.c',
  'dialect_memory.c',
  'dialect_regions.c',
  'dialect.c',
  'executor.c',
  'kernels.c',
  'lanes.c',
  'lower_kernel.c',
  'lower_region.c',
  'lower.c',
  'nest_shape.c',
  'run.c',
  'slots.c',
  'source.c',
  'speculate.c',
  'tile.c',
)
# These are built into the library as text, in this order, since kernels are compiled at run time.
prelude = []
foreach name : ['kernel_call.h', 'prelude/vectors.h', 'prelude/operations.h', 'prelude/memory.h']
  prelude += [name, files(name)]
endforeach
sources += custom_target(output: 'headers.c', command: [embed, 'ad_cpu_headers', prelude])

# A loop that calls libm, or that a sanitizer instruments, stays scalar; clang warns of it.
simd_args = cc.get_supported_arguments('-Wno-pass-failed')

# The interpreter's handlers are compiled for each instruction set, and executor.c chooses one.
instruction_sets = {'portable': []}
if host_machine.cpu_family() == 'x86_64'
  avx2 = ['-mavx2', '-mfma']
  avx512 = avx2 + ['-mavx512f', '-mavx512dq', '-mprefer-vector-width=512']
  # glibc has all the vector functions that we call from version 2.35 on.
  libmvec = cc.find_library('mvec', required: false)
  if libmvec.found() and cc.has_function('_ZGVdN4v_erfc', dependencies: libmvec)
    library_dependencies += libmvec
    avx2 += ['-DAD_VECTOR_MATH="_ZGVdN4"', '-DAD_VECTOR_WIDTH=4']
    avx512 += ['-DAD_VECTOR_MATH="_ZGVeN8"', '-DAD_VECTOR_WIDTH=8']
  endif
  instruction_sets += {'avx2': avx2, 'avx512': avx512}
endif

foreach name, flags : instruction_sets
  objects += static_library(
    'handlers-' + name,
    'arithmetic.c',
    'arrays.c',
    'control.c',
    'draws.c',
    'run_kernel.c',
    'transfer.c',
    # Without traps, a select may compute both of its sides. No value changes.
    c_args: library_args + flags + ['-DAD_ISA=' + name, '-fno-trapping-math'] + simd_args,
    include_directories: [public_include, private_include],
    dependencies: dependency('openmp'),
    gnu_symbol_visibility: 'hidden',
    build_by_default: false,
    pic: true,
  ).extract_all_objects(recursive: false)
endforeach
