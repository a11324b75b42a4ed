warden_sources += files('copy.c', 'packaged.c')
