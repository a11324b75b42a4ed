kernel_sources += files('errors.c', 'inet.c', 'multicast.c', 'ports.c', 'tcp.c', 'udp.c')
