warden_sources += files('approval.c', 'ask_clients.c', 'ask_command.c', 'ask_terminal.c', 'audit.c',
  'exec_rules.c', 'learn.c', 'prompt.c', 'service.c', 'ssh.c')
