kernel_sources += files('control.c', 'interfaces.c', 'lease.c', 'packet.c', 'socket.c', 'stream.c')
