warden_sources += files('advice.c', 'commit_setup.c', 'launch.c', 'network.c', 'plan.c', 'proxy.c',
  'records.c', 'secrets.c', 'spill.c', 'ssh.c', 'trust.c')

subdir('etc')
subdir('process')
subdir('tools')
subdir('view')
