warden_sources += files('git.c', 'git_programs.c', 'guard.c', 'leads.c', 'links.c', 'spelling.c',
  'zone.c')
