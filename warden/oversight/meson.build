warden_sources += files('approval.c', 'approver.c', 'attendants.c', 'audit.c', 'command.c',
  'exec_rules.c', 'prompt.c', 'service.c', 'terminal_venue.c')
