# Everything goes beside the program, so that a build folder can move to another machine.
bench_peers = []
foreach script : [
  'casadi_control.py',
  'casadi_peer.py',
  'casadi_scalar.py',
  'drjit_batch.py',
  'drjit_batch_stepped.py',
  'drjit_peer.py',
  'drjit_stepping.py',
  'drjit_view.py',
  'jax_batch.py',
  'jax_batch_stepped.py',
  'jax_form.py',
  'jax_peer.py',
  'jax_search.py',
  'jax_stepping.py',
  'jax_view.py',
  'philox.py',
  'protocol.py',
  'torch_forms.py',
  'torch_peer.py',
  'torch_worker.py',
  'view_data.py',
]
  bench_peers += import('fs').copyfile(script)
endforeach

# The sanitizers' findings would be in the peers' code.
if not has_cpp or get_option('b_sanitize') != 'none'
  subdir_done()
endif

cpp = meson.get_compiler('cpp')
peer_prefix = get_option('peer_prefix')
peer_folders = peer_prefix == '' ? [] : [peer_prefix / 'lib']
peer_args = ['-isystem', '/usr/include/trilinos']
if peer_prefix != ''
  peer_args += ['-isystem', peer_prefix / 'include']
endif

# A peer that is not built is reported as missing. Adept's shared library would bring LAPACK.
foreach name, library : {
  'adept': cpp.find_library('adept', dirs: peer_folders, static: true, required: false),
  'adolc': cpp.find_library('adolc', required: false),
  'cppad': cpp.find_library('cppad_lib', dirs: peer_folders, required: false),
  'sacado': cpp.find_library('trilinos_sacado', required: false),
}
  if library.found()
    bench_peers += executable(
      name,
      name + '.cpp',
      cpp_args: peer_args + cpp.get_supported_arguments('-march=native'),
      dependencies: bench_dependencies + library,
      include_directories: '..',
      link_args: bench_link_args,
      link_with: bench_harness,
      override_options: ['cpp_std=gnu++17', 'optimization=3', 'b_ndebug=true'],
    )
  endif
endforeach
