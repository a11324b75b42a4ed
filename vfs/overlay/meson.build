kernel_sources += files('contents.c', 'data_lease.c', 'directory.c', 'host_events.c', 'identity.c',
  'memfd.c', 'node.c', 'regular.c', 'underlay.c', 'xattr.c')
