kernel_sources += files('clone.c', 'poller.c', 'dispatch.c', 'host.c', 'host_stats.c', 'lane.c',
  'listener.c', 'fd_cache.c', 'oom.c', 'reaper.c', 'reply.c', 'thawed_timer.c')
