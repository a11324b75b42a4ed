kernel_sources += files('exec.c', 'oversight.c',
  'command_rules.c', 'sudo_hint.c')
