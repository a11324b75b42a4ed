commit_sources += files('git.c', 'git_programs.c', 'guard.c', 'hidden.c', 'leads.c', 'links.c', 'spelling.c',
  'zone.c')
