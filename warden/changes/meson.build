warden_sources += files('ending.c', 'flush.c', 'helper.c', 'hidden.c', 'live.c', 'service.c')
