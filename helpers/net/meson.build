warden_sources += files('budget.c', 'connection.c', 'datagrams.c', 'dial.c', 'gate.c', 'lookup.c',
  'opening.c', 'policy.c', 'publish.c', 'relay.c', 'rule.c', 'surroundings.c', 'twins.c')
