base_sources += files('attempt.c', 'bind.c', 'fault.c', 'path.c', 'proxy.c', 'reason.c', 'rule.c',
  'senders.c')
