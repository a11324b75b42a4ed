warden_sources += files('filter.c', 'modes.c', 'output.c', 'replies.c', 'rules.c', 'screen.c',
  'terminal.c')
