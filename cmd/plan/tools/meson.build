warden_sources += files('git_identity.c', 'leads.c', 'places.c', 'search.c', 'tools.c',
  'variables.c')
