warden_sources += files('images.c', 'program.c', 'route.c', 'source.c', 'sudo.c',
  'system.c', 'view.c', 'worktree.c')
