kernel_sources += files('clone.c', 'fd_cache.c', 'host.c', 'lane.c', 'listener.c', 'platform.c',
  'poller.c', 'reply.c', 'thawed_timer.c')
