kernel_sources += files('contents.c', 'data_lease.c', 'directory.c', 'host_events.c', 'identity.c',
  'listing.c', 'memfd.c', 'names.c', 'node.c', 'placement.c', 'regular.c', 'underlay.c',
  'watched.c', 'xattr.c')
