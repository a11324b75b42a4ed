kernel_sources += files('control.c', 'interfaces.c', 'lease.c', 'packet.c', 'session.c', 'socket.c',
  'stream.c')
