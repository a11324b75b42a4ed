commit_sources += files('attributes.c', 'commit.c', 'conflict.c', 'fetch.c', 'force.c',
  'kept.c', 'layer.c', 'merge.c', 'broker.c', 'moves.c', 'patch.c', 'place.c', 'review.c', 'site.c',
  'sources.c', 'spool.c', 'store.c')

subdir('guard')
subdir('repository')
subdir('run')
