commit_sources += files('attributes.c', 'commit.c', 'conflict.c', 'force.c', 'merge.c', 'moves.c',
  'place.c')
