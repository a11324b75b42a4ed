warden_sources += files('environment.c', 'user.c')
