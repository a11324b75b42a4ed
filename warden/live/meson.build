warden_sources += files('connection.c', 'forward.c')
