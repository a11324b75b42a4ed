warden_sources += files('address.c', 'connection.c', 'forward.c')
