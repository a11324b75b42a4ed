kernel_sources += files('certificates.c', 'copies.c', 'keystore.c', 'readers.c',
  'stores.c', 'variables.c')
