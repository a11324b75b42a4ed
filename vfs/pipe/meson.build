kernel_sources += files('pipe.c', 'splice.c')
