warden_sources += files('commit_setup.c', 'launch.c', 'network.c', 'plan.c', 'records.c')

subdir('process')
subdir('view')
