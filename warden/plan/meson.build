warden_sources += files('environment.c', 'output.c', 'plan.c', 'text_file.c', 'user.c', 'view.c',
  'view_program.c', 'view_system.c')
