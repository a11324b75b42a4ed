warden_sources += files('environment.c', 'images.c', 'plan.c', 'source.c', 'user.c', 'view.c',
  'view_program.c', 'view_system.c', 'worktree.c')
