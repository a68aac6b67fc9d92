project('consumer', 'c', default_options: ['c_std=c11'])

adtape = dependency('adtape')
test('main', executable('main', 'main.c', dependencies: adtape), args: adtape.version())
