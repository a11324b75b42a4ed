warden_sources += files('apt.c', 'images.c', 'program.c', 'route.c', 'source.c', 'sudo.c',
  'system.c', 'view.c', 'worktree.c')
