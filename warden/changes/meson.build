warden_sources += files('ending.c', 'flush.c', 'hidden.c', 'live.c', 'service.c')
