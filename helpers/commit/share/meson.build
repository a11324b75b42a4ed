commit_sources += files('broker.c', 'fetch.c', 'kept.c', 'share.c', 'sources.c', 'spool.c',
  'store.c')
