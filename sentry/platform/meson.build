kernel_sources += files('birth.c', 'clerk.c', 'dispatch.c', 'host.c', 'host_stats.c', 'lane.c',
  'listener.c', 'loans.c', 'oom.c', 'reaper.c', 'reply.c', 'thawed_timer.c')
