python = find_program('python3')
test('layers', python, args: [files('layers.py'), test_root], suite: 'layers')
test('broken layers', python, args: ['-B', files('refusals.py')], suite: 'layers')
