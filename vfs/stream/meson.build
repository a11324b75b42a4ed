kernel_sources += files('host_io.c', 'output.c', 'transfer.c', 'uring.c')
