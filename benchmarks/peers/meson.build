# Copied beside the program, so that a build folder can move to another machine.
bench_peers = []
foreach script : ['casadi_peer.py', 'jax_batch.py', 'jax_form.py', 'jax_peer.py', 'jax_search.py', 'jax_view.py']
  bench_peers += import('fs').copyfile(script)
endforeach
