kernel_sources += files('errors.c', 'host_port.c', 'inet.c', 'multicast.c', 'ports.c', 'tcp.c',
  'tcp_host.c', 'udp.c', 'udp_host.c', 'udp_published.c')
