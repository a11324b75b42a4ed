kernel_sources += files('signal.c', 'signalfd.c')
