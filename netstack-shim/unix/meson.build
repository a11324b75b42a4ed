kernel_sources += files('names.c', 'rights.c', 'transfer.c', 'unix.c')
