project('hello', 'c', 'fortran')
executable('c', 'hello.c', dependencies: dependency('mpi', language: 'c', method: 'config-tool'))
executable('fortran', 'hello.f90',
  dependencies: dependency('mpi', language: 'fortran', method: 'config-tool'))
