warden_sources += files('commit_setup.c', 'launch.c', 'network.c', 'plan.c', 'proxy.c', 'trust.c', 'records.c')

subdir('process')
subdir('tools')
subdir('view')
