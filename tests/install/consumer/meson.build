# A user's project. The checks add first.c, from the README.
project('consumer', 'c', default_options: ['c_std=c11'])

adtape = dependency('adtape')
foreach name : ['first', 'batch', 'colour']
  executable(name, name + '.c', dependencies: adtape)
endforeach
