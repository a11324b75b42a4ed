warden_sources += files('commit_setup.c', 'environment.c', 'images.c', 'launch.c', 'network.c',
  'plan.c', 'source.c', 'user.c', 'view.c', 'view_program.c', 'view_system.c', 'worktree.c')
