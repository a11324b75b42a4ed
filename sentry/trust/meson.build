kernel_sources += files('certificates.c', 'copies.c', 'keystore.c', 'stores.c', 'variables.c')
