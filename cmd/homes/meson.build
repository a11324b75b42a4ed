warden_sources += files('command.c', 'store.c')
