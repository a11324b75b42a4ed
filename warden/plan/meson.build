warden_sources += files('output.c', 'plan.c')
